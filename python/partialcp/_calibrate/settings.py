"""The keywords of calibration, checked once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

import numpy as np

from partialcp._checks import Rate, Rates, as_flag, as_rate, as_threads, is_full_check, one_of
from partialcp._errors import InputError
from partialcp._inputs.classes import Names, as_names
from partialcp._rules import make_rule, require_taken
from partialcp._rules.rule import Goal, Rule
from partialcp._scores import make_score

_T = TypeVar("_T")


class Options(TypedDict, total=False):
    """The keywords that every way of calibrating shares; `calibrate` documents them."""

    rule: str
    score: str
    classes: Any
    logits: bool
    mu: float | None
    delta: Rate | None
    per_class: bool
    miss_rate: Rate | None
    grid: Iterable[float] | None
    p_values: bool
    penalty: float | None
    k_reg: int | None
    randomized: bool
    seed: int | None
    cover: str
    verified_at_random: bool
    max_weight: float | None
    unlabelled: str
    check: str
    threads: int | None


@dataclass(frozen=True)
class Settings:
    rule: Rule
    goal: Goal
    classes: Names | None
    p_values: bool
    verified_at_random: bool
    #: Whether a row without candidates counts as any class.
    fills_unlabelled: bool
    #: Whether the user asked for a list of calibrations.
    many: bool
    full_check: bool = field(compare=False)
    threads: int | None = field(compare=False)

    def as_asked(self, by_alpha: list[_T]) -> _T | list[_T]:
        return by_alpha if self.many else by_alpha[0]


def make_settings(alpha: Rate | Rates, **options: Any) -> Settings:
    """Checks the keywords of `calibrate`."""
    # Small inputs take less time than this check, so plain keywords are remembered.
    if type(alpha) is float and options.get("classes") is None and options.get("grid") is None:
        try:
            return _make_cached(alpha, **options)
        except TypeError:
            pass
    return _make(alpha, **options)


def _make(
    alpha: Rate | Rates,
    *,
    rule: str = "max",
    score: str = "lac",
    classes: Any = None,
    logits: bool = False,
    mu: float | None = None,
    delta: Rate | None = None,
    per_class: bool = False,
    miss_rate: Rate | None = None,
    grid: Iterable[float] | None = None,
    p_values: bool = False,
    penalty: float | None = None,
    k_reg: int | None = None,
    randomized: bool = False,
    seed: int | None = None,
    cover: str = "truth",
    verified_at_random: bool = False,
    max_weight: float | None = None,
    unlabelled: str = "refuse",
    check: str = "fast",
    threads: int | None = None,
    **unknown: object,
) -> Settings:
    if unknown:
        raise TypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
    many = isinstance(alpha, list | tuple) or np.ndim(alpha) > 0  # type: ignore[arg-type]
    alphas = tuple(as_rate(each, "alpha") for each in (alpha if many else [alpha]))  # type: ignore[union-attr]
    if not alphas:
        raise InputError("alpha is an empty list; give at least one value, such as 0.1")
    chosen = make_rule(
        rule,
        mu=mu,
        delta=delta,
        miss_rate=None if per_class and miss_rate == 0 else miss_rate,
        per_class=as_flag(per_class, "per_class") or None,
        grid=grid,
        cover=None if one_of(cover, ("truth", "any"), "cover") == "truth" else cover,
        max_weight=max_weight,
    )
    goal = Goal(alphas, make_score(score, logits, penalty, k_reg, randomized, seed))
    chosen.check(goal)
    if as_flag(p_values, "p_values"):
        require_taken(chosen, "p_values")
        if delta or miss_rate or max_weight:
            raise InputError(
                "p-values would not agree with sets that use delta, miss_rate or sample_weight; "
                "drop one or the other"
            )
    if as_flag(verified_at_random, "verified_at_random"):
        require_taken(chosen, "verified_at_random")
    fills = one_of(unlabelled, ("refuse", "any"), "choice for unlabelled") == "any"
    if fills and chosen.needs_one_answer:
        raise InputError(
            "a row with no label would count as answered by any class; drop unlabelled"
        )
    return Settings(
        rule=chosen,
        goal=goal,
        classes=None if classes is None else as_names(classes),
        p_values=bool(p_values),
        verified_at_random=bool(verified_at_random),
        fills_unlabelled=fills,
        many=many,
        full_check=is_full_check(check),
        threads=as_threads(threads),
    )


_make_cached = lru_cache(maxsize=64, typed=True)(_make)
