"""Reads columns of candidates, labels and votes, also where they are typed as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, Wording, brief, preview
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import is_arrow_list
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, abstain_keyword
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.spelling import NO_ANSWER, Spelling, loose
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._inputs.vote_forms import weighed
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Ragged, Sets
from partialcp.io._choices import ticks
from partialcp.io._layout import Layout
from partialcp.io._numbers import as_lists, as_packed, is_text
from partialcp.io._paths import Found, is_object
from partialcp.io._spelling import split_labels
from partialcp.io._vectors import label_vector, map_distinct

NO_ANSWERS = "there are no answers; check the column of labels, and what abstains"
NAME_THE_CLASSES = Message(
    "these labels need not mention every class; name them with ", Keyword("classes")
)
_FOR_COUNTS = Message("for counts of votes, name the column with ", Keyword("votes"))
_MARKS = dict.fromkeys(("x", "true", "yes", "\N{CHECK MARK}"), 1.0)
_MARKS |= dict.fromkeys(("", "false", "no", "na", "nan"), 0.0)


class Labels:
    """Reads labels as columns of `classes`, or of a taxonomy's coarse labels after them."""

    def __init__(self, classes: Classes, layout: Layout) -> None:
        self.classes = classes
        self.taxonomy = None if layout.taxonomy is None else Taxonomy(layout.taxonomy, classes)
        self.nodes = self.taxonomy.nodes if self.taxonomy else classes
        self._spelling = Spelling(self.nodes.labels)
        self._abstentions = Spelling(layout.abstain)
        self._may_abstain = layout.may_abstain
        self._texts = pa.array(self._spelling.texts, pa.string())
        has_separators = any(mark in text for text in self._spelling.texts for mark in "|;,")
        self._names_are_bare = not (self._abstentions.texts or has_separators)

    def _node(self, text: str) -> int:
        """Returns -1 for no label."""
        if self._abstentions.find(text) is not None:
            return -1
        found = self._spelling.find(text)
        if found is not None:
            return found
        if not text.strip():
            return -1
        problem = f"label {brief(text)} is not one of the classes ({preview(self.nodes.labels)}); "
        raise InputError(Message(problem, self._fix(text.strip())))

    def _fix(self, text: str) -> str:
        names = self._spelling.texts
        for prefix in (name[: -len(text)] for name in names if loose(name).endswith(loose(text))):
            if prefix and sum(name.startswith(prefix) for name in names) > max(len(names) // 2, 1):
                return Message("pass ", Keyword("class_prefix", prefix))
        if not self._may_abstain:
            return "correct it. Each sampled row needs a label; only a job of verify may skip some"
        abstain = Message("if that is no answer, say so with ", abstain_keyword(text))
        if loose(text) in NO_ANSWER:
            return abstain
        if not self.classes.names:
            return Message(abstain, "; or name the classes with ", Keyword("classes"))
        if len(names) == 1:
            both = Message(Keyword("proba", names[0]), " and ", Keyword("classes"))
            return Message("for the probability of the second of two classes, pass ", both)
        return Message("correct it or, ", abstain)

    def _nodes(self, column: pa.Array) -> Array:
        """Reads one label per cell."""
        if pa.types.is_dictionary(column.type) and not column.null_count:
            with suppress(InputError):  # The fault may lie in an entry that no row uses.
                return np.asarray(pa.array(self._nodes(column.dictionary)).take(column.indices))
        is_plain = is_text(column) and not self._abstentions.texts
        if is_plain:
            found = pc.index_in(column, self._texts)
            if not found.null_count:
                return np.asarray(found)
        plain = self.nodes.numbered and not self._abstentions.texts and not column.null_count
        if plain and pa.types.is_integer(column.type):
            with suppress(InputError):
                return self.nodes.encode(column, "labels")
        codes, nodes = map_distinct(column, self._node)
        return np.array(nodes, np.int32)[codes]

    def _classes(self, column: Any) -> Array:
        indices = self._nodes(label_vector(column))
        if indices.max(initial=0) >= self.classes.count:
            row = int(np.argmax(indices >= self.classes.count))
            raise self.classes.unknown(self.nodes.labels[indices[row]], row)
        return indices

    def true_labels(self, column: Any) -> pa.Array:
        """Returns the labels as the classes spell them, and null where a cell is empty."""
        return self.named(self._classes(column))

    def named(self, indices: Array) -> pa.Array:
        """Returns the label of each column, and null for -1."""
        return pa.DictionaryArray.from_arrays(indices, self.classes.in_arrow, mask=indices < 0)

    def one_label_sets(self, column: Any) -> LabelSets:
        """Returns precise labels, unless some are coarse or missing."""
        return self._of_classes(
            _without_blanks(self._nodes(label_vector(column)), None, self.nodes)
        )

    def sets(self, column: Any, *, once: bool = False) -> LabelSets:
        """Reads candidate sets. With `once`, a cell must not repeat a label."""
        is_matrix = isinstance(column, np.ndarray) and column.ndim != 1
        if not is_matrix:
            column = _answers(column)
            is_matrix = pa.types.is_struct(column.type)
        if is_matrix or (is_arrow_list(column) and self._could_be_a_mask(column)):
            sets = as_sets(column, self.nodes)
            offsets = None if is_matrix or not once else set_forms.arrow_offsets(column)
        else:
            indices, offsets, _ = self.listed(column)
            offsets = np.arange(len(indices) + 1) if offsets is None else offsets
            sets = set_forms.from_offsets(indices, offsets, self.nodes.count)
            self._refuse_counts(indices, offsets, sets)
        if once and isinstance(sets, Ragged) and offsets is not None:
            repeating = np.flatnonzero(np.diff(offsets) > set_forms.sizes_of(sets))
            if len(repeating):
                fix = Wording("Votes.from_lists", "--annotations or --votes")
                problem = "a label is repeated; list it once or, to count each as a vote, use "
                raise InputError(Message(problem, fix), int(repeating[0]))
        return self._of_classes(sets)

    def _could_be_a_mask(self, lists: pa.Array) -> bool:
        is_coded = pa.types.is_dictionary(lists.type.value_type)
        return not (self._abstentions.texts or is_coded or is_text(lists.values))

    def _refuse_counts(self, indices: Array, offsets: Array, sets: Ragged) -> None:
        if self.nodes.numbered and len(indices) == (len(offsets) - 1) * self.nodes.count > 0:
            full = (np.diff(offsets) == self.nodes.count).all()
            if full and (len(indices) > len(sets.indices) or (np.diff(indices[:2]) < 0).any()):
                problem = "each cell has one number per class, as masks and counts do; list each "
                raise InputError(Message(f"{problem}label once and in order or, ", _FOR_COUNTS))

    def tokens(self, column: Any, from_text: bool) -> Any:
        """Reads each row's best classes. Numbers are positions, and text is a name."""
        if is_text(column) and not pc.any(pc.match_substring_regex(column, r"[\pL'\"]")).as_py():
            is_bare = not pc.all(pc.starts_with(pc.utf8_ltrim_whitespace(column), "[")).as_py()
            if (
                is_bare
                and not self.nodes.numbered
                and any(map(str.isdecimal, self._spelling.texts))
            ):
                raise InputError('these could be names or positions; write ["2", "1"] or [2, 1]')
        elif is_text(column) or (hasattr(column, "values") and is_text(column.values)):
            indices, offsets, _ = self.listed(column)
            offsets = np.arange(len(indices) + 1) if offsets is None else offsets
            return pa.LargeListArray.from_arrays(offsets, indices)
        try:
            return (
                as_lists(column).cast(pa.large_list(pa.int64())) if from_text else as_lists(column)
            )
        except pa.ArrowException:
            raise InputError(
                "the indices must be whole numbers; check the columns' names"
            ) from None

    def _of_classes(self, sets: Sets) -> LabelSets:
        if self.taxonomy:
            indices, offsets = LabelSets._of(sets, self.nodes).to_offsets()
            sets = self.taxonomy.leaves_of(Ragged(indices, offsets, self.nodes.count))
        return LabelSets._of(sets, self.classes)

    def listed(self, column: Any) -> Ragged:
        """Returns each cell's nodes as it lists them, with repeats."""
        column = _answers(column)
        if is_arrow_list(column):
            offsets = set_forms.arrow_offsets(column)
            try:
                return _without_blanks(self._nodes(column.flatten()), offsets, self.nodes)
            except InputError as error:
                raise InputError(error.problem, set_forms.row_at(offsets, error.row or 0)) from None
        distinct = None
        encoded = column.dictionary_encode() if is_text(column) else column
        if is_text(getattr(encoded, "dictionary", None)) and not column.null_count:
            codes = encoded.indices
            distinct = self._bar_separated(encoded.dictionary)
        if distinct is None:
            codes, lists = map_distinct(column, self._parse)
            distinct = pa.array(lists, pa.list_(pa.int32()))
        if (np.diff(set_forms.arrow_offsets(distinct)) == 1).all():
            return Ragged(distinct.flatten().take(codes).to_numpy(), None, self.nodes.count)
        rows = distinct.take(codes)
        return Ragged(rows.flatten().to_numpy(), set_forms.arrow_offsets(rows), self.nodes.count)

    def _bar_separated(self, texts: pa.Array) -> pa.Array | None:
        """Reads the usual spelling without a step in Python; None if any row has another."""
        if not self._names_are_bare or texts.null_count:
            return None
        lists = pc.split_pattern(texts.cast(pa.string()), "|")
        nodes = pc.index_in(lists.flatten(), self._texts)
        return None if nodes.null_count else pa.ListArray.from_arrays(lists.offsets, nodes)

    def _parse(self, text: str) -> list[int]:
        if self._abstentions.find(text) is not None:
            return []
        parts = split_labels(text, self._spelling)
        if len(parts) == self.nodes.count > 2 and all(map(str.isdecimal, parts)):
            if set(parts) <= {"0", "1"}:
                raise InputError(f"{brief(text)} looks like a mask; list the candidates' labels")
            if None in map(self._spelling.find, parts):
                raise InputError(Message(f"{brief(text)} is not a list of classes; ", _FOR_COUNTS))
        return [node for node in map(self._node, parts) if node >= 0]

    def votes(self, column: Any) -> Votes:
        """Reads a count per class, or counts or marks by label."""
        if is_text(column) and pc.any(pc.match_substring_regex(column, r"^\s*\{")).as_py():
            column = Found(column).objects().values
        if self._are_by_label(column):
            votes = self._counts_by_label(Found(column))
        else:
            matrix = as_packed(column, "the counts")
            if not matrix.names and matrix.n_columns != self.classes.count:
                found = f"there are {self.classes.count} classes and {matrix.n_columns} counts"
                raise InputError(f"{found}; give one count per class", 0)
            votes = Votes.from_counts(matrix._replace(names=matrix.names or self.classes.names))
        if self.taxonomy:
            return votes._refined(self.taxonomy)
        return votes._aligned(self.classes, "the counts")

    def _are_by_label(self, column: Any) -> bool:
        """Where the classes have no names, a struct's fields may pair with them in order."""
        if not isinstance(column, pa.Array):
            return False
        if pa.types.is_struct(column.type) and not self.nodes.names:
            return any(self._spelling.find(name) is not None for name in Found(column).names())
        return is_object(column) or bool(pa.types.is_null(column.type))

    def _counts_by_label(self, objects: Found) -> Votes:
        parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for entries in objects.entries():
            with entries.placed():
                counts = as_counts(entries)
            given = entries.where(counts != 0)
            with given.placed():
                nodes = self._nodes(given.keys)
            is_vote = nodes >= 0
            parts.append((given.rows_at()[is_vote], nodes[is_vote], counts[counts != 0][is_vote]))
        rows, nodes, counts = map(np.concatenate, zip(*parts, strict=True))
        return Votes._of(weighed(rows, nodes, counts, len(objects.values), self.nodes), self.nodes)


def as_counts(found: Found) -> Array:
    """Reads numbers, and marks such as `x` or `true`, which count 1."""
    values = ticks(found) if is_object(found.values) else found.values
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.isnan(numbers), 0, numbers)
    codes, counts = map_distinct(values, _count)
    return np.array(counts, float)[codes]


def _count(text: str) -> float:
    if loose(text) in _MARKS:
        return _MARKS[loose(text)]
    try:
        return float(text.replace(",", ".") if re.fullmatch(r"\d+,\d\d?|0,\d+", text) else text)
    except ValueError:
        raise InputError(f"{brief(text)} is no count; write a number, or x for a mark") from None


def _without_blanks(nodes: Array, offsets: Array | None, classes: Classes) -> Ragged:
    if nodes.min(initial=0) >= 0:
        return Ragged(nodes, offsets, classes.count)
    present = nodes >= 0
    before = set_forms.offsets_of(present)
    return Ragged(nodes[present], before if offsets is None else before[offsets], classes.count)


def _answers(cells: Any) -> pa.Array:
    """Returns a column of answers. Label Studio writes several as an object with one key."""
    column = label_vector(cells)
    is_wrapped = pa.types.is_struct(column.type) and [f.name for f in column.type] == ["choices"]
    return column.flatten()[0] if is_wrapped else column


def discover(
    columns: Iterable[Any], layout: Layout, split: Callable[[str], list[str]] = split_labels
) -> Classes:
    """Returns the classes that some columns of candidates mention, in order."""
    found: set[str] = set()
    for column in columns:
        if isinstance(column, np.ndarray) and column.ndim == 2:
            return Classes(column.shape[1])
        column = _answers(column)
        if is_arrow_list(column):
            if pa.types.is_boolean(column.type.value_type):
                return Classes(len(column[0]))
            found.update(map_distinct(column.flatten(), str)[1])
        else:
            found.update(*map_distinct(column, split)[1])
    abstentions = Spelling(layout.abstain)
    found = {text for text in found if text.strip() and abstentions.find(text) is None}
    if not found:
        raise InputError(NO_ANSWERS)
    return Classes.found(sorted(found))
