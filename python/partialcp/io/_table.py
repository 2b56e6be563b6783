"""The rows of some files, with each column in its role."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import as_classes
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._formats import reader
from partialcp.io._labels import Labels
from partialcp.io._layout import FIELD_OF, Layout, Roles, has_name, resolve
from partialcp.io._raw import Choose, RawBatch
from partialcp.io._vectors import GroupNames


class Table:
    """It can be read any number of times."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.header = layout.expected
        self.group_names = GroupNames()
        self._labels: dict[Classes, Labels] = {}

    def expect_features(self, features: Classes | None) -> None:
        """Makes the numbers a model's features, with these names if they are known."""
        named = {"features" if r == "proba" else r: own for r, own in self.layout.named.items()}
        self.layout = replace(self.layout, numbers="features", expected=features, named=named)
        self.header = features

    def of_ids(self) -> Table:
        """The same rows, of which only the ids are read."""
        named = {role: names for role, names in self.layout.named.items() if role == "ids"}
        return Table(
            replace(
                self.layout, numbers=None, named=named, wanted=frozenset(), required=(("ids",),)
            )
        )

    def expect_votes(self) -> None:
        """Makes joined votes the candidates, in place of a column."""
        if self.layout.candidates_role in self.layout.named:
            mend = Keyword(self.layout.candidates_role)
            raise InputError(Message("the annotations give the candidates; drop ", mend))
        required = tuple(own for own in self.layout.required if "candidates" not in own)
        wanted = self.layout.wanted - {"candidates"}
        self.layout = replace(self.layout, wanted=wanted, required=required, joined=True)

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes, self.layout)
        return self._labels[classes]

    def batches(self, files: Iterable[File]) -> Iterator[TableBatch]:
        for file in files:
            yield from self.read(
                partial(reader(file), file, self.layout), file.name, file.partition
            )

    def read(
        self,
        raw_batches: Callable[[Choose], Iterator[RawBatch]],
        source: str,
        partition: Iterable[tuple[str, str | None]] = (),
    ) -> Iterator[TableBatch]:
        """The rows of one file or frame, whose folders stand for the columns in `partition`."""
        keys, chosen = dict(partition), []

        def choose(header: list[str], index: Collection[str] = ()) -> Roles:
            folders = [key for key in keys if key not in header]
            try:
                roles = self._roles(header + folders, {*index, *keys})
            except InputError as error:
                raise InputError(error.problem, place=source) from None
            chosen.append(roles._replace(levels=[*filter(has_name, index)]))
            return chosen[-1]

        roles = None
        for raw in raw_batches(choose):
            roles = roles or chosen[-1]
            for key in roles.needed(keys.keys() - raw.columns.keys()) if keys else ():
                raw.columns[key] = pa.repeat(pa.scalar(keys[key], pa.string()), raw.n_rows)
            yield TableBatch(raw, roles, self)

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        roles = resolve(header, replace(self.layout, expected=self.header), index)
        # The first file set the classes, and a later one must not have more.
        if self.layout.expected is None and roles.spare:
            problem = f"the first file has no column {preview(roles.spare)}; make them alike"
            raise InputError(problem)
        return roles


def calibration_table(
    classes: Any = None, *, weighted: bool = False, n_classes: int | None = None, **columns: Any
) -> Table:
    """The table for the keywords of `read_batches`. Weights are read if named, or `weighted`."""
    names, layout = () if classes is None else as_names(classes), Layout.of(**columns)
    unwanted = {"candidates", *(() if weighted or "weights" in layout.named else ["weights"])}
    # Labels that were verified at random need no candidates.
    labels = (layout.candidates_role, "label", *["verified"] * ("verified" in layout.named))
    expected = as_classes(n_classes, names or None) if names or n_classes is not None else None
    wanted = frozenset(FIELD_OF.keys() - unwanted)
    return Table(replace(layout, expected=expected, wanted=wanted, required=(labels,)))
