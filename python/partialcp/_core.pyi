from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from partialcp._native import (
    Array,
    Groups,
    Half,
    IntegerMask,
    Rows,
    Rule,
    Scoring,
    Sets,
    Texts,
    Values,
    Weights,
)

__all__ = [
    "MAX_CLASSES",
    "ROW_WEIGHT",
    "TIE_BITS",
    "VERSION",
    "WHOLE_SHARE",
    "AnnotatorModel",
    "DebiasedSums",
    "IdTable",
    "Plan",
    "RecordReader",
    "Search",
    "Summary",
    "arrow_text_ids",
    "best_labels",
    "binomial_errors",
    "candidate_conformities",
    "canonical",
    "ceilings",
    "count_coincidences",
    "count_cores",
    "count_guesses",
    "count_sets",
    "count_votes",
    "debiased_sums",
    "digest_guesses",
    "digest_rows",
    "encode_lists",
    "first_repeat",
    "gate_edges",
    "group_codes",
    "join_ids",
    "least_sample",
    "majority_labels",
    "most_voted",
    "order_keys",
    "p_values",
    "parse_cells",
    "predict",
    "predict_ragged",
    "relabel_votes",
    "respell_ids",
    "scan",
    "sizes",
    "smallest_keys",
    "take_votes",
    "tally_votes",
    "text_ids",
    "text_lines",
    "to_lists",
    "to_offsets",
    "use_one_thread",
    "use_portable_kernels",
    "weight_units",
]

MAX_CLASSES: int
ROW_WEIGHT: int
VERSION: str
WHOLE_SHARE: int

@final
class Plan:
    def __new__(cls, encoded: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    @staticmethod
    def first(memory: str, expected_strata: int) -> Plan: ...
    @staticmethod
    def counting_infinite(n_strata: int) -> Plan: ...
    def cramped(self, values: int, bits: int) -> Plan: ...

@final
class Summary:
    def __new__(cls, encoded: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def merge(self, other: Summary, groups: list[int] | None) -> None: ...
    def rows(self) -> list[int]: ...
    def counts(self) -> list[tuple[int, int]]: ...
    def finite_weights(self) -> list[int]: ...
    def squared_weights(self) -> list[int]: ...
    def sorted_conformities(self, stratum: int) -> NDArray[np.float64]: ...
    def anticipate(self, targets: list[tuple[int, int]]) -> None: ...
    def bracket(self, targets: list[tuple[int, int]]) -> Plan: ...

@final
class Search:
    def __new__(cls, summary: Summary, targets: list[tuple[int, int]]) -> Self: ...
    def advance(self, summary: Summary) -> Plan | None: ...
    def answers(self) -> list[float]: ...

@final
class DebiasedSums:
    def __new__(cls, encoded: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def merge(self, other: DebiasedSums, groups: list[int] | None) -> None: ...
    def by_group(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]: ...

def scan(
    rows: Rows, scoring: Scoring, rule: Rule, plan: Plan, sample: bool, threads: int | None
) -> Summary: ...
def weight_units(max_weight: float) -> int: ...
def candidate_conformities(
    rows: Rows, scoring: Scoring, threads: int | None
) -> NDArray[np.float64]: ...
def debiased_sums(
    rows: Rows, scoring: Scoring, min_conformities: list[float], threads: int | None
) -> DebiasedSums: ...
def predict(
    rows: Rows,
    scoring: Scoring,
    min_conformities: NDArray[np.float64],
    per_class: bool,
    allow_empty: bool,
    out: NDArray[np.uint8],
    threads: int | None,
) -> None: ...
def predict_ragged(
    rows: Rows,
    scoring: Scoring,
    min_conformities: NDArray[np.float64],
    per_class: bool,
    allow_empty: bool,
    threads: int | None,
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def p_values(
    rows: Rows,
    scoring: Scoring,
    references: list[NDArray[np.float64]],
    out: NDArray[np.float64],
    threads: int | None,
) -> None: ...
def sizes(sets: Sets, out: NDArray[np.int64]) -> None: ...
def count_sets(
    sets: Sets,
    *,
    full: bool = False,
    labels: NDArray[np.int32] | NDArray[np.int64] | None = None,
    candidates: Sets | IntegerMask | None = None,
    allow_empty: bool = False,
    votes: Weights | None = None,
    groups: Groups | None = None,
    threads: int | None = None,
) -> dict[str, dict[str, NDArray[np.int64]]]: ...
def to_offsets(sets: Sets) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def to_lists(sets: Sets, labels: tuple[Hashable, ...] | None) -> list[list[Any]]: ...
def group_codes(
    keys: Array | Texts, out: NDArray[np.uint32], threads: int | None = None
) -> NDArray[np.int64]: ...
def canonical(
    indices: NDArray[np.int32], offsets: NDArray[np.int64], n_classes: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]] | None: ...
def encode_lists(
    rows: list[Any],
    plain_below: int,
    known: dict[Hashable, int],
    index_of: Callable[[Any, int], int],
    labels_of: Callable[[Any, int], list[Any]],
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def text_ids(texts: list[str]) -> NDArray[np.uint64]: ...
def arrow_text_ids(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.uint64]: ...
def smallest_keys(
    seed: int,
    first_row: int,
    n_rows: int,
    ids: NDArray[np.uint64] | None,
    bound: int,
    threads: int | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.uint64]]: ...
def count_cores() -> int: ...
def use_one_thread() -> None: ...
def use_portable_kernels(portable: bool) -> None: ...

# Ids, votes and the annotators' model.

_Int32s: TypeAlias = NDArray[np.int32]
_Ids: TypeAlias = NDArray[np.int64] | tuple[NDArray[np.uint8], NDArray[np.int64]]
_VoteMatrix: TypeAlias = tuple[NDArray[Any], _Int32s, NDArray[np.int64], int, _Int32s | None]

@final
class IdTable:
    def __new__(cls) -> Self: ...
    def __len__(self) -> int: ...
    def add(self, ids: NDArray[np.int64] | Texts) -> int: ...
    def first_rows(self) -> _Int32s: ...
    def distinct(self) -> tuple[_Int32s, _Ids]: ...

@final
class AnnotatorModel:
    def __new__(cls, data: bytes) -> AnnotatorModel: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def fit(
        votes: _VoteMatrix,
        prior: Values | Half | None,
        logits: bool,
        rounds: int,
        threads: int | None,
    ) -> AnnotatorModel: ...
    def consensus(self, votes: _VoteMatrix, threads: int | None) -> _VoteMatrix: ...
    def best(
        self,
        votes: _VoteMatrix,
        prior: Values | Half | None,
        logits: bool,
        tempered: bool,
        threads: int | None,
    ) -> tuple[_Int32s, NDArray[np.float64]]: ...
    def agreements(self, votes: _VoteMatrix, n_annotators: int) -> list[NDArray[np.float64]]: ...

def most_voted(
    votes: _VoteMatrix, preferred: _Int32s, threads: int | None
) -> tuple[_Int32s, NDArray[np.float64]]: ...
def count_coincidences(votes: _VoteMatrix) -> tuple[NDArray[np.float64], float]: ...
def first_repeat(firsts: _Int32s) -> int | None: ...
def respell_ids(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], trim: bool
) -> tuple[NDArray[np.uint8], NDArray[np.int64]] | None: ...
def join_ids(
    items: NDArray[np.int64] | Texts, parts: Iterable[NDArray[np.int64] | Texts], fewest_ids: int
) -> tuple[NDArray[np.int64], _Int32s, int, list[_Ids], tuple[_Ids, bool] | None]: ...
def count_votes(
    ids: IdTable,
    batches: Sequence[tuple[int, Any]],
    n_classes: int,
    nameless: int | None,
    lists_are_votes: bool,
    predictions: Iterable[NDArray[np.int64] | Texts],
    most_predictions: int,
) -> tuple[_VoteMatrix, tuple[_Int32s, int] | None, tuple[_Ids, _Ids] | None]: ...
def tally_votes(
    batches: Sequence[Any], n_items: int, n_classes: int, nameless: int | None
) -> _VoteMatrix: ...
def take_votes(votes: _VoteMatrix, items: _Int32s) -> _VoteMatrix: ...
def relabel_votes(
    votes: _VoteMatrix, targets: _Int32s, offsets: NDArray[np.int64] | None, n_classes: int
) -> _VoteMatrix: ...
def majority_labels(votes: _VoteMatrix, threads: int | None) -> _VoteMatrix: ...

# Best labels, their doubts, and the tests of a cut.

TIE_BITS: int

def best_labels(
    rows: Rows,
    scoring: Scoring,
    to_calibrate: bool,
    labels: NDArray[np.int32],
    doubts: NDArray[np.float64],
    threads: int | None,
) -> None: ...
def order_keys(first_row: int, doubts: NDArray[np.float64]) -> NDArray[np.uint64]: ...
def digest_rows(first_row: int, values: NDArray[np.uint64]) -> int: ...
def digest_guesses(
    first_row: int, labels: NDArray[np.int32], doubts: NDArray[np.float64]
) -> int: ...
def binomial_errors(n_sampled: int, rate: float, delta: float) -> int: ...
def ceilings(n_rows: int, n_drawn: int, delta: float) -> list[int]: ...
def least_sample(n_rows: int, n_errors: int, ceiling: int, delta: float) -> int: ...

# A gate's counts.

def count_guesses(
    labels: NDArray[np.int32],
    doubts: NDArray[np.float64],
    sets: Sets | IntegerMask,
    kept: NDArray[np.int64] | None,
    any_will_do: bool,
    threads: int | None,
) -> dict[str, NDArray[np.int64]]: ...
def gate_edges() -> NDArray[np.float64]: ...

# Text output.

def text_lines(
    columns: list[tuple[str, Any, NDArray[np.uint8] | None]],
    n_rows: int,
    delimiter: int | None,
    ending: str,
) -> NDArray[np.uint8]: ...

# JSON.

@final
class RecordReader:
    def __new__(
        cls,
        form: str,
        paths: Sequence[Sequence[str]],
        *,
        bare_key: str,
        keeps_others: bool,
        lenient: bool,
        batch_bytes: int,
        batch_records: int,
        record_bytes: int,
    ) -> Self: ...
    def feed(self, bytes: bytes) -> None: ...
    def read(self, is_complete: bool) -> list[Any]: ...

def parse_cells(data: NDArray[np.uint8], offsets: NDArray[np.int64], lenient: bool) -> Any: ...
