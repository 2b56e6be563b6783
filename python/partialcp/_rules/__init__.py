"""The rules. A new one is a file here, and a line in `_TABLE`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from partialcp._checks import one_of
from partialcp._errors import InputError
from partialcp._rules.debiased import Debiased
from partialcp._rules.max import AnyCandidate, Max, MaxByClass
from partialcp._rules.paper import All, Mean, Min, Mix
from partialcp._rules.rule import Rule
from partialcp._rules.weighted import Consensus, Majority, Weighted

#: A variant follows the rule whose name it shares.
_TABLE: tuple[type[Rule], ...] = (
    Max,
    MaxByClass,
    Mean,
    All,
    Min,
    AnyCandidate,
    Mix,
    Weighted,
    Debiased,
    Majority,
    Consensus,
)
RULES = {rule.name: rule for rule in _TABLE if not rule.chosen_by}
#: These may cover too little, so they come last wherever rules are offered.
PAPER_RULES = tuple(rule.name for rule in (Mean, All, Min, Mix))


def make_rule(name: str, **keywords: Any) -> Rule:
    """Returns the rule of this name, or refuses a keyword. One that is None was not given."""
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    plain = RULES[one_of(name, RULES, "rule")]
    kind = next((variant for variant in _TABLE if variant.is_chosen(name, given)), plain)
    for keyword in given:
        require_taken(kind, keyword)
    return kind(**{keyword: given[keyword] for keyword in given.keys() - kind.also_takes})


def takers(keyword: str) -> list[str]:
    """Lists the rules that take a keyword; none if it is not a rule's to take."""
    # A variant takes its other keywords only once it is chosen.
    plain = (rule for rule in _TABLE if not rule.chosen_by or keyword in rule.chosen_by)
    return list(dict.fromkeys(rule.name for rule in plain if rule.takes(keyword)))


def keywords_for(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps those of `options` that this rule takes, or that every rule does."""
    kinds = [
        r for r in _TABLE if r.name == name and (not r.chosen_by or r.is_chosen(name, options))
    ]
    return {
        keyword: value
        for keyword, value in options.items()
        if not takers(keyword) or any(rule.takes(keyword) for rule in kinds)
    }


def require_taken(rule: Rule | type[Rule], keyword: str) -> None:
    """Refuses a keyword that the rule does not take."""
    if rule.takes(keyword):
        return
    if rule.chosen_by:
        chosen = " or ".join(rule.chosen_by)
        raise InputError(f"{chosen} is not proved with {keyword}; drop one or the other")
    rules = " or ".join(map(repr, takers(keyword)))
    raise InputError(f"{keyword} needs the rule {rules}, not {rule.name!r}")
