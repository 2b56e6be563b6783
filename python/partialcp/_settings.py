"""The keywords of calibration, checked once."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any, TypeAlias, TypedDict

import numpy as np

from partialcp._classes import Names, as_names
from partialcp._errors import InputError, brief
from partialcp._scores import SCORES, Score

#: A probability. A float is read as the shortest decimal that prints it.
Rate: TypeAlias = float | Fraction | Decimal
Rates: TypeAlias = Sequence[Rate] | np.ndarray[Any, Any]

RULES = ("max", "mean", "all", "min", "mix", "weighted", "debiased")
_ONE_VALUE_PER_ROW = ("max", "mean", "min", "mix")

#: The keywords that only some rules take.
RULE_KEYWORDS = {
    "mu": ("mix",),
    "weights": ("weighted",),
    "delta": ("max", "debiased"),
    "miss_rate": ("max",),
    "per_class": ("max",),
    "grid": ("debiased",),
    "p_values": _ONE_VALUE_PER_ROW,
}

_MAX_GRID = 4096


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
    check: str
    threads: int | None


@dataclass(frozen=True)
class Method:
    """How scores become thresholds."""

    rule: str = "max"
    mu: float | None = None
    delta: Fraction | None = None
    miss_rate: Fraction | None = None
    per_class: bool = False


@dataclass(frozen=True)
class Settings:
    alphas: tuple[Fraction, ...]
    method: Method
    score: Score
    classes: Names | None
    #: For `debiased`: the rising fits at which to test.
    cuts: tuple[float, ...] | None
    p_values: bool
    #: Whether the user asked for a list of calibrations.
    many: bool
    full_check: bool = field(compare=False)
    threads: int | None = field(compare=False)

    @cached_property
    def levels(self) -> list[Fraction]:
        """The coverage that each quantile aims at."""
        return [1 - alpha + (self.method.miss_rate or 0) for alpha in self.alphas]


def parse(alpha: Rate | Rates, **options: Any) -> Settings:
    """Checks the keywords of `calibrate`."""
    # Small inputs take less time than this check, so plain keywords are remembered.
    if type(alpha) is float and options.get("classes") is None and options.get("grid") is None:
        try:
            return _parse_cached(alpha, **options)
        except TypeError:
            pass
    return _parse(alpha, **options)


def _parse(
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
    method = parse_method(rule, mu, delta, miss_rate, per_class, min(alphas))
    scoring = parse_score(score, logits, penalty, k_reg, randomized, seed)
    if as_flag(p_values, "p_values"):
        require_rule("p_values", rule)
        if method.delta or method.miss_rate or method.per_class:
            raise InputError(
                "p-values would not agree with sets that use delta, miss_rate or per_class; "
                "drop one or the other"
            )
    if grid is not None:
        require_rule("grid", rule)
    return Settings(
        alphas=alphas,
        method=method,
        score=scoring,
        classes=None if classes is None else as_names(classes),
        cuts=_cuts(grid, scoring) if rule == "debiased" else None,
        p_values=bool(p_values),
        many=many,
        full_check=is_full_check(check),
        threads=as_threads(threads),
    )


_parse_cached = lru_cache(maxsize=64, typed=True)(_parse)


def parse_method(
    rule: str, mu: Any, delta: Any, miss_rate: Any, per_class: bool, alpha: Fraction
) -> Method:
    one_of(rule, RULES, "rule")
    given = {"mu": mu, "delta": delta, "miss_rate": miss_rate}
    for keyword, value in {**given, "per_class": as_flag(per_class, "per_class") or None}.items():
        if value is not None:
            require_rule(keyword, rule)
    if rule == "mix":
        mu = float(as_rate(0.5 if mu is None else mu, "mu", ends=True))
    if delta is not None or rule == "debiased":
        delta = as_rate(0.05 if delta is None else delta, "delta")
    if miss_rate is not None and (miss_rate := as_rate(miss_rate, "miss_rate", ends=True)) >= alpha:
        raise InputError(
            f"miss_rate={float(miss_rate):g} uses up all of alpha={float(alpha):g}; "
            "choose a larger alpha"
        )
    if per_class and (delta or miss_rate):
        raise InputError("per_class is not proved with delta or miss_rate; drop one or the other")
    return Method(rule, mu, delta, miss_rate or None, bool(per_class))


def parse_score(
    name: str, logits: bool, penalty: Any, k_reg: Any, randomized: bool, seed: Any
) -> Score:
    kind = SCORES[one_of(name, SCORES, "score")]
    if as_flag(logits, "logits") and not kind.takes_logits:
        raise InputError(f'score="{name}" is used as it is; drop logits=True')
    randomized = as_flag(randomized, "randomized") or seed is not None
    for keyword, used, trait in (
        ("penalty", penalty is not None, "penalty"),
        ("k_reg", k_reg is not None, "k_reg"),
        ("randomisation (seed, draws or randomized)", randomized, "randomizable"),
    ):
        if used and not getattr(kind, trait):
            takers = " or ".join(repr(name) for name, k in SCORES.items() if getattr(k, trait))
            raise InputError(f"{keyword} needs the score {takers}, not {name!r}")
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= float(penalty) < 1e100):
        raise InputError(f"penalty must be a finite number from 0 up, not {brief(penalty)}")
    return Score(
        name=name,
        logits=bool(logits),
        penalty=kind.penalty if penalty is None else float(penalty),
        k_reg=kind.k_reg if k_reg is None else as_count(k_reg, "k_reg", 0),
        seed=as_count(0 if seed is None else seed, "seed", 0) if randomized else None,
    )


def _cuts(grid: Any, score: Score) -> tuple[float, ...]:
    if grid is None:
        if not SCORES[score.name].complements:
            raise InputError(
                f'rule="debiased" has no natural grid for score="{score.name}"; pass grid= with '
                "the thresholds to try, chosen without looking at the calibration rows"
            )
        return tuple(1 / (1 + math.exp(16 - step / 16)) for step in range(513))
    try:
        cuts = sorted({score.fit(float(threshold)) for threshold in grid})
    except (TypeError, ValueError):
        cuts = []
    if not (1 <= len(cuts) <= _MAX_GRID and all(map(math.isfinite, cuts))):
        raise InputError(f"grid must list from 1 to {_MAX_GRID:,} finite thresholds")
    return tuple(cuts)


def require_rule(keyword: str, rule: str) -> None:
    if rule not in (rules := RULE_KEYWORDS[keyword]):
        raise InputError(f"{keyword} needs the rule {' or '.join(map(repr, rules))}, not {rule!r}")


def as_rate(value: object, name: str, *, ends: bool = False) -> Fraction:
    """A number between 0 and 1, exactly as it prints."""
    rate = None
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, Real | Decimal) and not isinstance(value, bool) and -1 < float(value) < 2:
        # Far below any float, a decimal's exact value would take unbounded time to build.
        rate = Fraction(str(value)) if float(value) else Fraction(0)
    if rate is None or not (0 <= rate <= 1 if ends else 0 < rate < 1):
        bounds = "from 0 to 1" if ends else "strictly between 0 and 1"
        example = "; for 90% coverage pass 0.1" if name == "alpha" else ""
        raise InputError(f"{name} must be a number {bounds}, not {brief(value)}{example}")
    return rate


def as_count(value: object, name: str, least: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**64
    ):
        raise InputError(f"{name} must be a whole number from {least} up, not {brief(value)}")
    return int(value)


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def as_threads(threads: object) -> int | None:
    return None if threads is None else as_count(threads, "threads", 1)


def is_full_check(check: object) -> bool:
    return one_of(check, ("fast", "full"), "check") == "full"


def one_of(value: object, choices: Collection[str], name: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"there is no {name} {brief(value)}; choose from {', '.join(choices)}")
    return value
