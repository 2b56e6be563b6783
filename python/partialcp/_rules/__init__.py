"""The rules. A new one is a file here, and a line in `_TABLE`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from partialcp._checks import one_of
from partialcp._errors import InputError
from partialcp._rules.all import All
from partialcp._rules.any_candidate import AnyCandidate
from partialcp._rules.debiased import Debiased
from partialcp._rules.max import Max
from partialcp._rules.mean import Mean
from partialcp._rules.min import Min
from partialcp._rules.mix import Mix
from partialcp._rules.per_class import PerClass
from partialcp._rules.rule import Rule
from partialcp._rules.weighted import Weighted

#: A variant follows the rule whose name it shares.
_TABLE: tuple[type[Rule], ...] = (
    Max,
    PerClass,
    Mean,
    All,
    Min,
    AnyCandidate,
    Mix,
    Weighted,
    Debiased,
)
RULES = {rule.name: rule for rule in _TABLE if not rule.chosen_by}


def make_rule(name: str, **keywords: Any) -> Rule:
    """The rule of this name. A keyword that is None was not given."""
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    kind = RULES[one_of(name, RULES, "rule")]
    for variant in _TABLE:
        if variant.chosen_by and not kind.chosen_by and variant.is_chosen(name, given):
            kind, given = variant, {k: v for k, v in given.items() if k not in variant.chosen_by}
    for keyword in given:
        require_taken(kind, keyword)
    return kind(**given)


def takers(keyword: str) -> list[str]:
    """The names of the rules that take a keyword; none if it is not a rule's to take."""
    # A variant takes its other keywords only once it is chosen.
    plain = (rule for rule in _TABLE if not rule.chosen_by or keyword in rule.chosen_by)
    return list(dict.fromkeys(rule.name for rule in plain if rule.takes(keyword)))


def keywords_for(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that this rule takes, or that are no rule's own."""
    own = [r for r in _TABLE if r.name == name and (not r.chosen_by or r.is_chosen(name, options))]
    return {
        keyword: value
        for keyword, value in options.items()
        if not takers(keyword) or any(rule.takes(keyword) for rule in own)
    }


def require_taken(rule: Rule | type[Rule], keyword: str) -> None:
    if rule.takes(keyword):
        return
    if rule.chosen_by:
        chosen = next(iter(rule.chosen_by))
        raise InputError(f"{chosen} is not proved with {keyword}; drop one or the other")
    rules = " or ".join(map(repr, takers(keyword)))
    raise InputError(f"{keyword} needs the rule {rules}, not {rule.name!r}")
