"""Once all rows are seen: what to warn of, and which assumptions they broke."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Totals
from partialcp._errors import InputError, Keyword, Message, Wording, warn
from partialcp._inputs.ids import repeated_share
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Rule, in_groups

NO_ROWS = "there are no rows to calibrate on; check the filter or the path that gave them"
# How often a true `miss_rate` may be taken for a false one.
_FALSE_ALARMS = 1e-4


def review(totals: Totals, settings: Settings) -> Findings:
    findings, broken = totals.findings, []
    if not totals.n_kept:
        if totals.n_rows and findings.verified_alone:
            raise InputError("no row has a verified label; fill some in")
        raise InputError(NO_ROWS if not totals.n_rows else "no row has a candidate; check them")
    totals.give_warnings()
    if totals.id_sample is not None and (share := repeated_share(totals.id_sample)):
        broken.append("ids repeat, so the rows are not separate items")
        mend = Wording("Votes.from_long", "--annotations")
        problem = (
            f"ids repeat in about {100 * share:.2g}% of the rows, which voids the guarantee; give "
            "each item one row, with its annotations through "
        )
        warn(Message(problem, mend))
    if findings.outside and (reason := _review_outside(findings, totals.n_kept, settings.rule)):
        broken.append(reason)
    if findings.unannotated:
        warn(
            f"{totals.n_rows - findings.unannotated:,} items matched, and "
            f"{findings.unannotated:,} predictions that nobody annotated are left out; the "
            "annotated ones must be a random sample"
        )
    if findings.unanswerable:
        warn(f"{findings.unanswerable:,} rows have no acceptable answer, and are left out")
    return findings._replace(broken=tuple(broken)) if broken else findings


def _review_outside(findings: Findings, n_rows: int, rule: Rule) -> str | None:
    """Warns of verified labels that were not candidates. Returns why they void the promise."""
    from scipy.special import betainc

    count, bound = findings.outside, float(rule.miss_bound)
    problem = f"{count:,} of {findings.verified:,} verified labels are not among their candidates"
    if not bound:
        mend = Message(Keyword("miss_rate"), ", or on rows that are verified at random")
        warn(Message(f"{problem}, which voids the guarantee; calibrate afresh with ", mend))
        return f"{problem}, so other rows may lack the truth too"
    # However they were picked, at least this many of all the rows lack the truth.
    if not rule.weighs_rows and betainc(count, n_rows - count + 1, bound) < _FALSE_ALARMS:
        problem += f": {count / n_rows:.1%} of all rows, which is more than miss_rate allows"
        warn(f"{problem}, and voids the guarantee; calibrate on rows that are verified at random")
        return problem
    warn(f"{problem}; the guarantee needs miss_rate to bound such rows' share of all rows")
    return None


def warn_of_unlabelled(
    totals: Totals, groups: Sequence[Hashable], rows: list[int], settings: Settings
) -> None:
    """Where a group's rows without a label are more than the misses that it may have."""
    alpha, counts = min(settings.goal.alphas), Counter(totals.unlabelled)
    slack = alpha - settings.rule.miss_bound
    sized = zip(groups, rows, strict=True)
    if crowded := {g: n for g, n in sized if counts[g] and counts[g] + 1 > slack * (n + 1)}:
        warn(
            f"{sum(counts[group] for group in crowded):,} of {sum(crowded.values()):,} rows"
            f"{in_groups([*crowded])} have no label, which is too many for "
            f"alpha={float(alpha):g}: they decide the threshold; label some, or raise alpha"
        )
