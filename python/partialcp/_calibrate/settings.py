"""The keywords of calibration: their one declaration, and the checked settings made from them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np

from partialcp._checks import Rate, Rates, as_flag, as_rate, as_threads, one_of
from partialcp._errors import InputError
from partialcp._inputs.classes import Names, as_names
from partialcp._rules import RULES, make_rule, takers
from partialcp._rules.rule import Goal, Rule
from partialcp._scores import SCORES, make_score

_T = TypeVar("_T")


class About(NamedTuple):
    """Describes a keyword, for the checks, the command line's flags and the docs."""

    #: `list` is of labels or thresholds, and `dict` is by class.
    kind: type
    default: object
    purpose: Literal["Guarantee", "Labels", "Model's outputs", "Score", "Rule", "Running"]
    help: str
    choices: Collection[str] = ()


class Options(TypedDict, total=False):
    """The keywords that every way of calibrating shares. Common ones come first."""

    rule: Annotated[str, About(str, "max", "Guarantee", "How candidates set the threshold.", RULES)]
    delta: Annotated[
        Rate | None,
        About(float, None, "Guarantee", "Cover with probability 1 - delta, not just on average."),
    ]
    per_class: Annotated[bool, About(bool, False, "Guarantee", "Cover each class.")]
    class_groups: Annotated[
        Mapping[Any, Any] | None,
        About(dict, None, "Guarantee", "Cover each group of classes, such as a risk tier."),
    ]
    cover: Annotated[
        str,
        About(str, "truth", "Guarantee", "Hold the truth, or any one candidate.", ("truth", "any")),
    ]
    max_weight: Annotated[
        float | None, About(float, None, "Guarantee", "A bound on every test row's sample weight.")
    ]
    miss_rate: Annotated[
        Rate | None,
        About(float, None, "Labels", "A bound on the share of candidate sets that lack the truth."),
    ]
    unlabelled: Annotated[
        str,
        About(str, "refuse", "Labels", "How to take a row with no label.", ("refuse", "any")),
    ]
    verified_at_random: Annotated[
        bool, About(bool, False, "Labels", "Use the verified rows alone: a random sample.")
    ]
    classes: Annotated[Any, About(list, None, "Model's outputs", "Each column's label, in order.")]
    logits: Annotated[bool, About(bool, False, "Model's outputs", "The outputs are logits.")]
    score: Annotated[
        str | None,
        About(str, None, "Score", "How badly a label fits a row; lac, or a model's best.", SCORES),
    ]
    randomized: Annotated[bool, About(bool, False, "Score", "Randomise aps, raps or saps.")]
    seed: Annotated[int | None, About(int, None, "Score", "The seed of a randomised score.")]
    penalty: Annotated[float | None, About(float, None, "Score", "The cost of each rank.")]
    k_reg: Annotated[int | None, About(int, None, "Score", "The ranks that cost nothing in raps.")]
    grid: Annotated[Iterable[float] | None, About(list, None, "Rule", "The thresholds to try.")]
    mu: Annotated[float | None, About(float, None, "Rule", "The best candidate's share.")]
    p_values: Annotated[bool, About(bool, False, "Running", "Keep each row's value for p-values.")]
    check: Annotated[
        str, About(str, "fast", "Running", "Check what is read, or every cell.", ("fast", "full"))
    ]
    threads: Annotated[int | None, About(int, None, "Running", "The most threads to use.")]


KEYWORDS: dict[str, About] = {
    name: annotation.__metadata__[0] for name, annotation in Options.__annotations__.items()
}


@dataclass(frozen=True)
class Settings:
    """The keywords, checked."""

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
    #: Where an expert may skip rows, that none was skipped is no reason to drop `miss_rate`.
    keeps_miss_rate: bool = False
    #: Whether a pass counts right and wrong guesses. The rule then only says what is right.
    for_gate: bool = False

    def as_asked(self, by_alpha: list[_T]) -> _T | list[_T]:
        """Returns the list if the user gave a list of alphas, and else its one item."""
        return by_alpha if self.many else by_alpha[0]

    def without_miss_rate(self) -> "Settings":
        """Returns the settings for rows whose candidates go unused, and so cannot miss."""
        return replace(self, rule=self.rule.without_miss_rate())


def make_settings(alpha: Rate | Rates, **options: Any) -> Settings:
    """Checks the keywords of `calibrate`."""
    # Small inputs take less time than this check, so plain keywords are remembered.
    if type(alpha) is float and options.get("classes") is None and options.get("grid") is None:
        try:
            return _make_cached(alpha, **options)
        except TypeError:
            pass
    return _make(alpha, **options)


def _make(alpha: Any, **given: Any) -> Settings:
    unknown = given.keys() - KEYWORDS.keys()
    if unknown:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    many = isinstance(alpha, list | tuple) or np.ndim(alpha) > 0
    alphas = tuple(as_rate(each, "alpha") for each in (alpha if many else [alpha]))
    if not alphas:
        raise InputError("alpha is an empty list; give at least one value, such as 0.1")
    options = {}
    for_the_rule = {}
    for name, about in KEYWORDS.items():
        value = given.get(name, about.default)
        if about.kind is bool:
            value = as_flag(value, name)
        elif name == "score" and value is None:
            value = "lac"
        elif about.choices:
            value = one_of(value, about.choices, name)
        options[name] = value
        if takers(name) and (about.default is None or value != about.default):
            for_the_rule[name] = value
    rule = make_rule(options["rule"], **for_the_rule)
    if options["verified_at_random"]:
        rule = rule.without_miss_rate()
    of_score = (options[n] for n in ("score", "logits", "penalty", "k_reg", "randomized", "seed"))
    goal = Goal(alphas, make_score(*of_score))
    rule.check(goal)
    if options["p_values"] and (options["delta"] or rule.miss_rate or rule.weighs_rows):
        raise InputError(
            "p-values would not agree with sets that use delta, miss_rate or sample_weight; "
            "drop one or the other"
        )
    fills = options["unlabelled"] == "any"
    if fills:
        reason = rule.why_labels_are_needed
        if reason:
            raise InputError(f"{reason}; drop unlabelled")
    return Settings(
        rule=rule,
        goal=goal,
        classes=None if options["classes"] is None else as_names(options["classes"]),
        p_values=options["p_values"],
        verified_at_random=options["verified_at_random"],
        fills_unlabelled=fills,
        many=many,
        full_check=options["check"] == "full",
        threads=as_threads(options["threads"]),
    )


_make_cached = lru_cache(maxsize=64, typed=True)(_make)
