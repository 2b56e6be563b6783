"""Once all rows are seen: refusing those that contradict an assumption, and what to warn of."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Totals
from partialcp._errors import AssumptionError, InputError, Keyword, Message, warn
from partialcp._rules.findings import Findings
from partialcp._rules.rule import FALSE_ALARMS, Rule, in_groups

NO_ROWS = "there are no rows to calibrate on; check the filter or the path that gave them"
_AT_RANDOM = Message("verify a random sample, and pass ", Keyword("verified_at_random", True))


def review(totals: Totals, settings: Settings) -> Findings:
    """Runs every check that needs all the rows, and returns what the guarantee must reflect."""
    findings = totals.findings
    if not totals.n_kept:
        if totals.n_rows and findings.verified_alone:
            raise InputError("no row has a verified label; fill some in")
        raise InputError(NO_ROWS if not totals.n_rows else "no row has a candidate; check them")
    if len(totals.may_leak) > 1:
        raise InputError(
            "some TopK rows list fewer than k classes, which changes how all rows are read; use "
            "calibrate_chunks, which can read them again"
        )
    if totals.id_sample is not None:
        totals.id_sample.require_distinct()
    if totals.level_weights is not None:
        totals.level_weights.refuse_row_weights()
    if totals.outputs is not None:
        _require_random_sample(totals, settings)
    if findings.verified == totals.n_rows - findings.unannotated and -1 in totals.classes.index:
        raise InputError(
            "-1 is a class here, so every row would count as verified; give None or NaN where a "
            "row is not, or if all are, give the labels in place of the candidates"
        )
    if findings.verified == totals.n_kept:
        findings = findings._replace(precise=True)
    elif findings.outside:
        require_among_candidates(totals.count("outside"), totals.count("kept"), settings.rule)
    if totals.warnings:
        totals.give_warnings()
    if findings.unannotated:
        warn(
            f"{totals.n_rows - findings.unannotated:,} items matched, and "
            f"{findings.unannotated:,} predictions that nobody annotated are left out; the "
            "annotated ones must be a random sample"
        )
    if findings.unanswerable:
        warn(f"{findings.unanswerable:,} rows have no acceptable answer, and are left out")
    return findings


def differences(totals: Totals, settings: Settings) -> list[Hashable]:
    """Lists the groups in which the rows that were left out are unlike those that calibrate."""
    if totals.outputs is None or not totals.outputs.totals.all():
        return []
    # Coverage can fall by as much as the two differ; a quarter more misses is taken to matter.
    return totals.outputs.differing(float(min(settings.goal.alphas)) / 4, FALSE_ALARMS)


def _require_random_sample(totals: Totals, settings: Settings) -> None:
    groups = differences(totals, settings)
    if groups:
        chosen = "verified" if totals.findings.verified_alone else "annotated"
        problem = (
            f"the {chosen} rows{in_groups(groups)} are not a random sample: the model's confidence "
            "or its best classes on them are clearly unlike those on the others, for which the "
            "guarantee might fail. Label a random sample, and keep every row of it, whatever its "
            "answer"
        )
        if settings.for_gate:
            raise AssumptionError(problem)
        by_parts = "; or where parts were sampled at different rates, tell them apart with "
        raise AssumptionError(Message(problem, by_parts, Keyword("groups")))


def require_among_candidates(
    outside: Mapping[Hashable, int], rows: Mapping[Hashable, int], rule: Rule, fix: str = _AT_RANDOM
) -> None:
    """Refuses verified labels that were no candidates, unless the rule's `miss_rate` allows them.

    Both counts are by group, under the key None without groups. `rows` counts all that calibrate,
    verified or not. `fix` says how to go on.
    """
    refuted = [group for group, count in outside.items() if count]
    bound = float(rule.miss_rate or 0)
    reason = "so the other rows' candidates may lack the truth too"
    if bound:
        from scipy.special import betainc

        # However the rows were picked, at least so many of a group's lack the truth. Under a
        # shift, the bound is on test rows, of which these say nothing.
        level = 0 if rule.weighs_rows else FALSE_ALARMS / len(rows)
        refuted = [
            g for g in refuted if betainc(outside[g], rows[g] - outside[g] + 1, bound) < level
        ]
        reason = "which is more than miss_rate allows"
    if refuted:
        count = sum(outside[group] for group in refuted)
        found = f"{count:,} verified labels{in_groups(refuted)} are not among their candidates"
        raise AssumptionError(Message(f"{found}, {reason}; ", fix))


def warn_of_unlabelled(totals: Totals, rows: list[int], settings: Settings) -> None:
    """Warns where a group's rows without a label are more than the misses that it may have."""
    alpha = min(settings.goal.alphas)
    counts = totals.count("unlabelled")
    slack = alpha - (settings.rule.miss_rate or 0)
    sized = zip(totals.groups or [None], rows, strict=True)
    crowded = {g: n for g, n in sized if counts[g] and counts[g] + 1 > slack * (n + 1)}
    if crowded:
        warn(
            f"{sum(counts[group] for group in crowded):,} of {sum(crowded.values()):,} rows"
            f"{in_groups(list(crowded))} have no label, which is too many for "
            f"alpha={float(alpha):g}: they decide the threshold; label some, or raise alpha"
        )
