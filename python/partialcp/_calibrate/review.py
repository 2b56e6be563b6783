"""Once all rows are seen: what to warn of, and which assumptions they broke."""

from __future__ import annotations

from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Totals
from partialcp._errors import InputError, Keyword, Message, Wording, warn
from partialcp._inputs.ids import repeated_share
from partialcp._rules.findings import Findings

NO_ROWS = "there are no rows to calibrate on; check the filter or the path that gave them"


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
    if findings.outside:
        problem = (
            f"{findings.outside:,} of {findings.verified:,} verified labels are not candidates"
        )
        if settings.rule.allows_misses:
            warn(f"{problem}; the guarantee needs miss_rate to bound such rows' share of all rows")
        else:
            broken.append(f"{problem} of their rows, so other rows may lack the truth too")
            mend_ = Message(Keyword("miss_rate"), ", or on rows that are verified at random")
            warn(Message(f"{problem}, which voids the guarantee; calibrate afresh with ", mend_))
    if findings.unannotated:
        warn(
            f"{totals.n_rows - findings.unannotated:,} items matched, and "
            f"{findings.unannotated:,} predictions that nobody annotated are left out; the "
            "annotated ones must be a random sample"
        )
    if findings.unanswerable:
        warn(f"{findings.unanswerable:,} rows have no acceptable answer, and are left out")
    if findings.unlabelled and findings.unlabelled + 1 > min(settings.goal.alphas) * (
        totals.n_kept + 1
    ):
        warn(
            f"{findings.unlabelled:,} of {totals.n_kept:,} rows have no label, which is too many "
            f"for alpha={float(min(settings.goal.alphas)):g}: they decide the threshold, and sets "
            "hold nearly every class; label some of them, or raise alpha"
        )
    return findings._replace(broken=tuple(broken)) if broken else findings
