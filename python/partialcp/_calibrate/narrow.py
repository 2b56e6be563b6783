"""Which of a batch's rows calibrate, and on which candidates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request
from partialcp._errors import InputError, Keyword, Message, Wording, brief
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array, frame_columns
from partialcp._inputs.batch import Batch, FileBatch
from partialcp._inputs.candidates import as_sets_or_none, is_precise, repeats_labels
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.core_rows import (
    as_groups,
    core_rows,
    refuse_probabilities,
    require_rows,
    sets_of,
    take_rows,
)
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.prepared import Prepared
from partialcp._inputs.top_k import to_calibrate
from partialcp._inputs.vectors import first_row_of
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Draws, Groups, Ragged, Rows, Sets, SparseWeights
from partialcp._rules import require_taken
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Rule, Scan
from partialcp._rules.weighted import Majority

_SHIFT = Message("for one weight per row, pass ", Keyword("sample_weight"))


def narrow(given: Prepared, settings: Settings, request: Request) -> Scan:
    """Returns the rows that calibrate. `request` holds what earlier batches and passes showed."""
    rule = settings.rule
    score = settings.goal.score
    place = given.batch._place
    try:
        if given.matrix.indices is not None:
            matrix = to_calibrate(given.matrix, request.top_k, request.may_leak)
            given = given._replace(matrix=matrix)
        batch, join, classes, matrix = given

        # What the rule takes of votes: their labels, their weights, or the panel's label.
        if rule.takes("weights") and batch.weights is None and isinstance(batch, FileBatch):
            batch = replace(batch, weights=batch.default_weights())
        _check_fields(batch, settings)
        has_votes = isinstance(batch.candidates, Votes)
        if has_votes and rule.takes("weights") and batch.weights is None:
            batch = replace(batch, weights=batch.candidates)
        elif batch.weights is not None:
            batch = _with_weights_aligned(batch, classes)
        annotators_model = None
        if isinstance(rule, Majority) and batch.weights is not None:
            has_votes = True
            votes = batch.weights
            if not isinstance(votes, Votes):
                votes = Votes.from_counts(votes)
            labels, annotators_model = rule.panel(votes, classes, settings.threads)
            batch = replace(batch, candidates=labels, weights=None)
        if settings.fills_unlabelled and not isinstance(batch.candidates, Votes | None):
            batch = replace(batch, candidates=as_sets_or_none(batch.candidates, classes))

        groups, group_names = (None, []) if batch.groups is None else as_groups(batch.groups)
        draws = None if score.seed is None else Draws(score.seed, False, place.first_row)
        rows = core_rows(given._replace(batch=batch), groups, draws)
        if request.plan is None and score.logits:
            refuse_probabilities(matrix, score.sums_to_one)
        if (
            request.plan is None
            and rule.takes("weights")
            and rows.weights is None
            and not has_votes
        ):
            _check_weights(batch, rows, rule)

        kept = None if join is None or request.fills_unannotated else join.rows
        findings = Findings(
            precise=is_precise(rows.candidates),
            top_k=matrix.k,
            unannotated=0 if kept is None else matrix.n_rows - len(kept),
            votes=has_votes,
            unpredicted=join.unpredicted if join is not None and join.is_whole else 0,
            n_tokens=matrix.n_tokens,
            whole_tokens=bool(matrix.whole_tokens),
            other_columns=() if score.shows_missing_class else matrix.other_columns,
            annotators_model=annotators_model,
        )
        all_annotated = join is None or (join.is_whole and join.complete)
        scan = Scan(
            rows=rows,
            n_rows=matrix.n_rows,
            classes=classes,
            groups=None if groups is None else group_names,
            scoring=score.native(settings.full_check, matrix.sum_tolerance),
            threads=settings.threads,
            given=given,
            given_groups=None if groups is None else (groups.codes, group_names),
            kept=kept,
            labelled=None if all_annotated else kept,
            findings=findings,
            by_group={},
        )

        # Until the last step, rows keep their given numbers.
        if batch.verified is not None:
            scan = _with_verified(scan, settings.verified_at_random)
        if rule.needs_one_answer and not settings.for_gate:
            scan = _without_empty(scan)
        elif settings.fills_unlabelled and not settings.verified_at_random:
            scan = _with_empty_filled(scan, rule.takes("weights") and not settings.for_gate)
        if rule.miss_rate:
            scan = _counting(scan, "kept", scan.kept)
        if scan.kept is not None and len(scan.kept) < matrix.n_rows:
            scan = scan._replace(
                rows=take_rows(scan.rows, matrix, scan.kept), n_rows=len(scan.kept)
            )
        elif scan.kept is not None:
            scan = scan._replace(kept=None)
        return scan if groups is None else _with_groups_renumbered(scan, request.groups)
    except InputError as error:
        raise place.locate(error) from None


def locate_among_given(scan: Scan, error: InputError) -> InputError:
    """Returns an error from the core with its place among the rows as they were given."""
    batch, join, classes, _ = scan.given
    if error.row is None:
        return batch._place.locate(error, classes)
    row = error.row if scan.kept is None else int(scan.kept[error.row])
    sets = scan.rows.candidates
    if error.column is not None or sets is None or not set_forms.is_empty(sets, error.row):
        return batch._place.locate(InputError(error.problem, row, error.column), classes)
    fix = Message("pass ", Keyword("unlabelled", "any"), " to take it as any class")
    if join is None or not join.is_whole:
        problem = Message("the candidate set is empty; label the row, or ", fix)
        return batch._place.locate(InputError(problem, row))
    problem = Message("all the answers on this item abstain; add one that does not, or ", fix)
    error = batch._place.locate(InputError(problem, row))
    prediction = error.place or f"row {error.row}"
    source = "the votes" if join.votes._files is None else join.votes._files.name
    place = f"{source}, on the item that is predicted in {prediction}"
    return InputError(problem, error.row, place=place)


def _with_verified(scan: Scan, alone: bool) -> Scan:
    """Puts verified labels in place of candidates; with `alone`, keeps only the verified rows."""
    labels = scan.classes.encode_some(scan.given.batch.verified, "verified")
    require_rows(scan.n_rows, len(labels), "verified")
    if alone:
        verified = np.flatnonzero(labels >= 0)
        findings = Findings(
            precise=True, top_k=scan.findings.top_k, verified_alone=True, verified=len(verified)
        )
        return scan._replace(
            rows=scan.rows._replace(candidates=Ragged(labels, None, scan.classes.count)),
            kept=verified,
            labelled=verified,
            findings=findings.with_reading_of(scan.findings),
        )
    sets = _candidates(scan)
    verified = _among_kept(scan, labels >= 0)
    their_sets = set_forms.take(sets, verified)
    is_refuted = ~set_forms.holds(their_sets, labels[verified]) & (
        set_forms.sizes_of(their_sets) > 0
    )
    outside = verified[is_refuted]
    scan = scan._replace(
        rows=scan.rows._replace(candidates=set_forms.replaced(sets, verified, labels[verified])),
        findings=scan.findings._replace(verified=len(verified), outside=len(outside)),
    )
    return _counting(scan, "outside", outside)


def _without_empty(scan: Scan) -> Scan:
    """Leaves out the rows that have no candidate."""
    is_empty = set_forms.sizes_of(_candidates(scan)) == 0
    n_empty = len(_among_kept(scan, is_empty))
    if not n_empty:
        return scan
    findings = scan.findings._replace(unanswerable=n_empty)
    return scan._replace(kept=_among_kept(scan, ~is_empty), findings=findings)


def _with_empty_filled(scan: Scan, with_worst: bool) -> Scan:
    """Takes the rows that have no candidate as any class."""
    sets = _candidates(scan)
    empty = _among_kept(scan, set_forms.sizes_of(sets) == 0)
    if not len(empty):
        return scan
    scan = scan._replace(
        rows=scan.rows._replace(candidates=set_forms.replaced(sets, empty, None)),
        findings=scan.findings._replace(unlabelled=len(empty)),
    )
    if with_worst:
        scan = scan._replace(rows=_weighing_the_worst(scan, empty))
    return _counting(scan, "unlabelled", empty)


def _weighing_the_worst(scan: Scan, chosen: Array) -> Rows:
    """Gives each chosen row's whole weight to its worst class, since any may be the one drawn."""
    taken = take_rows(scan.rows._replace(weights=None), scan.given.matrix, chosen)
    try:
        conformities = _core.candidate_conformities(taken, scan.scoring, None)
    except InputError:
        return scan.rows  # The pass finds the bad row, and knows its place.
    worst = conformities.reshape(len(chosen), -1).argmin(axis=1)
    weights = scan.rows.weights
    if isinstance(weights, SparseWeights):
        require_rows(scan.n_rows, len(weights.offsets) - 1, "weights")
        starts = weights.offsets[chosen]
        n_added_before = np.searchsorted(chosen, np.arange(len(weights.offsets)))
        weights = weights._replace(
            values=np.insert(weights.values, starts, 1),
            indices=np.insert(weights.indices, starts, worst),
            offsets=weights.offsets + n_added_before,
        )
    elif weights is not None:
        weights = np.array(weights)
        require_rows(scan.n_rows, len(weights), "weights")
        weights[chosen, worst] += 1
    sets = set_forms.replaced(_candidates(scan), chosen, worst)
    return scan.rows._replace(candidates=sets, weights=weights)


def _with_groups_renumbered(scan: Scan, known: list[Hashable] | None) -> Scan:
    """Numbers the groups as the first pass did, without those that kept no row."""
    groups = scan.rows.groups
    assert groups is not None
    assert scan.groups is not None
    if scan.kept is None and known in (None, scan.groups):
        return scan
    used = range(groups.n_groups) if scan.kept is None else np.unique(groups.codes).tolist()
    names = [scan.groups[code] for code in used] if known is None else known
    index = {name: at for at, name in enumerate(names)}
    new_codes = np.zeros(groups.n_groups, np.uint32)
    for code in used:
        name = scan.groups[code]
        if name not in index:
            row = first_row_of(groups.codes, code)
            given_row = row if scan.kept is None else int(scan.kept[row])
            raise InputError(f"the group {brief(name)} is new: {CHANGED}", given_row)
        new_codes[code] = index[name]
    rows = scan.rows._replace(groups=Groups(new_codes[groups.codes], len(names)))
    return scan._replace(rows=rows, groups=names)


def _counting(scan: Scan, kind: str, rows: Array | None) -> Scan:
    """Notes how many of these rows each group has. None stands for all rows."""
    groups = scan.rows.groups
    if groups is None:
        counts = [scan.n_rows if rows is None else len(rows)]
    else:
        require_rows(scan.n_rows, len(groups.codes), "groups")
        counts = np.bincount(groups.codes if rows is None else groups.codes[rows]).tolist()
    named = zip(scan.groups or [None], counts, strict=False)
    by_name = Counter({name: count for name, count in named if count})
    return scan._replace(by_group=scan.by_group | {kind: by_name})


def _candidates(scan: Scan) -> Sets:
    sets = sets_of(scan.rows)
    require_rows(scan.n_rows, set_forms.length(sets), "candidates")
    return sets


def _among_kept(scan: Scan, is_chosen: Array) -> Array:
    return np.flatnonzero(is_chosen) if scan.kept is None else scan.kept[is_chosen[scan.kept]]


def _check_fields(batch: Batch, settings: Settings) -> None:
    """Refuses a field that the rule does not take, and the lack of one that it needs."""
    rule = settings.rule
    if batch.weights is not None:
        if _is_a_vector_of_numbers(batch.weights):
            raise InputError(Message("weights needs a weight for each class; ", _SHIFT))
        require_taken(rule, "weights")
    if batch.verified is not None:
        require_taken(rule, "verified")
        if getattr(getattr(batch.verified, "dtype", None), "kind", None) == "b":
            raise InputError("verified holds labels, not flags; give None where a row has no label")
    elif settings.verified_at_random:
        raise InputError(Message("there are no verified labels; pass ", Keyword("verified")))
    if batch.candidates is None and not settings.verified_at_random:
        raise InputError("there are no candidates; give each row's candidate set or label")
    if batch.sample_weight is not None:
        require_taken(rule, "sample_weight")
    if (batch.sample_weight is None) != (rule.max_weight is None):
        raise InputError(
            Message(
                Keyword("sample_weight"),
                " and ",
                Keyword("max_weight"),
                " go together: the second bounds the first for every test row, so it cannot be "
                "taken from these rows",
            )
        )


def _is_a_vector_of_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and np.isscalar(value[0])
    return getattr(value, "ndim", None) == 1 and as_array(value, "weights").dtype.kind in "fiu"


def _with_weights_aligned(batch: Batch, classes: Classes) -> Batch:
    """Orders the weights' columns as the mask's, where the probabilities have no names."""
    mask = None if classes.names else frame_columns(batch.candidates)
    if not mask or not mask[0]:
        return batch
    frame = frame_columns(batch.weights)
    if not frame or classes.find(mask[0][0]) is not None:
        return batch
    named = Classes(len(mask[0]), as_names(mask[0]))
    weights = as_matrix(batch.weights, "weights")
    if not any(named.find(name) is not None for name in frame[0] or ()):
        return batch
    return replace(batch, weights=named.reordered(weights.dense(), weights.names, "weights"))


def _check_weights(batch: Batch, rows: Rows, rule: Rule) -> None:
    """Refuses votes that would be lost, where each row is shared among its candidates."""
    if rule.promised == "panel" and not is_precise(rows.candidates):
        fix = Wording("give Votes, or counts as weights=", "give --annotations or --votes")
        raise InputError(Message(f"the rule {rule.name!r} needs votes, not candidate sets; ", fix))
    if repeats_labels(batch.candidates, rows.candidates):
        fix = Wording("Votes.from_lists", "--annotations or --votes")
        problem = "a row lists a label twice; list it once, or to count each as a vote, use "
        raise InputError(Message(problem, fix))
