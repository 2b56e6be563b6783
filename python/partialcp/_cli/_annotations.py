"""`--annotations`: read once, and joined once to each table of predictions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Join, join
from partialcp._inputs.votes import Votes
from partialcp.io._annotations import Annotations
from partialcp.io._files import File


class AnnotationJoin:
    def __init__(self, annotations: Annotations) -> None:
        self.annotations = annotations
        #: Where the items are spread over several tables, as in `compare`: all their files.
        self.all_predictions: Sequence[File] = ()
        self._votes: Votes | None = None
        self._joins: dict[tuple[str, ...], Join] = {}

    def join(
        self, files: list[File], classes: Classes, ids_of: Callable[[list[File]], Iterable[Any]]
    ) -> Join:
        if (key := tuple(file.path for file in files)) not in self._joins:
            votes = self._votes or self.annotations.votes(classes)
            self._votes = votes if self.all_predictions else None
            others = [file for file in self.all_predictions if file.path not in key]
            if others:
                own = [*ids_of(files)]
                found = join(votes, chain(own, ids_of(others))).between(0, sum(map(len, own)))
            else:
                found = join(votes, ids_of(files))
            self._joins[key] = found
            self._tell(found, files)
        return self._joins[key]

    def _tell(self, found: Join, files: list[File]) -> None:
        place = files[0].name + " and the other files" * (len(files) > 1)
        note = f"{len(found.rows):,} of the {found.n_predictions:,} rows of {place} matched "
        note += f"annotated items; the annotations hold {self.annotations.n_answers:,} answers"
        if self.annotations.n_rejected:
            note += f", without {self.annotations.n_rejected:,} rows that are marked as rejected"
        print(f"note: {note}", file=sys.stderr)
