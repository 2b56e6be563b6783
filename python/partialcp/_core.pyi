from collections.abc import Callable, Hashable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from partialcp._native import Array, Groups, IntegerMask, Rows, Rule, Scoring, Sets, Texts, Weights

__all__ = [
    "MAX_CLASSES",
    "ROW_WEIGHT",
    "VERSION",
    "WHOLE_SHARE",
    "DebiasedSums",
    "Plan",
    "Search",
    "Summary",
    "arrow_text_ids",
    "candidate_fits",
    "canonical",
    "count_sets",
    "debiased_sums",
    "encode_lists",
    "group_codes",
    "p_values",
    "predict",
    "predict_ragged",
    "scan",
    "sizes",
    "smallest_keys",
    "text_ids",
    "to_lists",
    "to_offsets",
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
    def sorted_fits(self, stratum: int) -> NDArray[np.float64]: ...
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
def candidate_fits(rows: Rows, scoring: Scoring, threads: int | None) -> NDArray[np.float64]: ...
def debiased_sums(
    rows: Rows, scoring: Scoring, cuts: list[float], threads: int | None
) -> DebiasedSums: ...
def predict(
    rows: Rows,
    scoring: Scoring,
    cuts: NDArray[np.float64],
    per_class: bool,
    allow_empty: bool,
    out: NDArray[np.uint8],
    threads: int | None,
) -> None: ...
def predict_ragged(
    rows: Rows,
    scoring: Scoring,
    cuts: NDArray[np.float64],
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
def use_portable_kernels(portable: bool) -> None: ...
