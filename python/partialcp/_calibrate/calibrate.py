"""`calibrate`: on rows in memory, or on a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from partialcp._calibrate.passes import calibrate_source, in_memory
from partialcp._calibrate.settings import Options, make_settings
from partialcp._checks import Rate, Rates
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch, RowFields
from partialcp._predict.calibration import Calibration

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _RowOptions(Options, RowFields, total=False):
    pass


@overload
def calibrate(
    proba: Any, candidates: Any = None, alpha: Rate = 0.1, **options: Unpack[_RowOptions]
) -> Calibration: ...
@overload
def calibrate(
    proba: Any, candidates: Any, alpha: Rates, **options: Unpack[_RowOptions]
) -> list[Calibration]: ...
@overload
def calibrate(proba: Any, *, alpha: Rates, **options: Unpack[_RowOptions]) -> list[Calibration]: ...
def calibrate(
    proba: Any,
    candidates: Any = None,
    alpha: Rate | Rates = 0.1,
    *,
    rule: str = "max",
    score: str | None = None,
    classes: Any = None,
    logits: bool = False,
    mu: float | None = None,
    weights: Any = None,
    delta: Rate | None = None,
    groups: Any = None,
    per_class: bool = False,
    class_groups: Mapping[Any, Any] | None = None,
    miss_rate: Rate | None = None,
    grid: Iterable[float] | None = None,
    p_values: bool = False,
    penalty: float | None = None,
    k_reg: int | None = None,
    randomized: bool = False,
    seed: int | None = None,
    ids: Any = None,
    draws: Any = None,
    verified: Any = None,
    verified_at_random: bool = False,
    cover: str = "truth",
    unlabelled: str = "refuse",
    sample_weight: Any = None,
    max_weight: float | None = None,
    check: str = "fast",
    threads: int | None = None,
) -> Calibration | list[Calibration]:
    """Finds the threshold at which prediction sets cover the true label at rate `1 - alpha`.

    The rows must be new to the model, and a random sample: keeping only the unambiguous ones voids
    every guarantee. Other threads must not write to the arrays during the call.

    Args:
        proba: Rows by classes: an array, a tensor, a data frame, or a `partialcp.io.Table`.
        candidates: Each row's candidate set, as a `LabelSets`, a bool or 0/1 matrix (dense or
            sparse), or a collection of labels per row; or `Votes`; or a vector of precise labels.
            A table may have its own.
        alpha: The share of misses to allow. A list gives a list of calibrations.
        rule: How a row's candidates set the threshold. `max` covers them all. For votes,
            `majority` and `consensus` cover the label that the annotators choose together, and
            `weighted` a random annotator's. `debiased` is for false candidates picked at random.
            `mean`, `all`, `min` and `mix` are the paper's other rules, and may cover too little.
            The result's `guarantee` says what is promised.
        score: `lac`, `aps`, `raps`, `saps`, `margin`, `membership` or `precomputed`. The default
            is `lac`, or the best for a table's `model`.
        classes: The label of each column. The default is a data frame's column names, or 0, 1, ...
        logits: Whether `proba` holds logits, here and at prediction.
        mu: For `mix`: the share of the best candidate; 0.5 by default.
        weights: How each row is shared among its labels, for the rules on votes: rows by classes,
            dense or sparse, on any scale. By default the `Votes`, or else equal shares.
        delta: For `max` and the rules on votes: cover with probability `1 - delta` over the
            calibration rows, not just on average. `debiased` always does, with 0.05 by default.
        groups: Each row's group. Each group is calibrated apart.
        per_class: For `max` and the rules on votes: cover each class.
        class_groups: Cover each group of classes, given as a mapping of every class to its group.
            It needs far fewer rows than `per_class`, and suits the same rules.
        miss_rate: For `max`: a bound on the share of candidate sets that lack the truth.
        grid: For `debiased`: the thresholds to try, fixed before seeing the rows.
        p_values: Whether to keep each row's value (8 bytes) for `Calibration.p_values`.
        penalty: The cost per rank; 0.01 for `raps` and 0.2 for `saps` by default.
        k_reg: For `raps`: the ranks that cost nothing; 1 by default.
        randomized: Whether to randomise `aps`, `raps` or `saps`. `seed` or `draws` implies it.
        seed: The seed of the draws; 0 by default.
        ids: Each row's id, which must not repeat. `Votes` are joined on it, and it sets the row's
            draw in place of its position.
        draws: A uniform random number for each row, in place of ours.
        verified: For `max`: each row's true label where it was checked, and None or NaN elsewhere
            (or -1, unless that is a class). It replaces the candidates. The rows may be picked in
            any way.
        verified_at_random: Whether to calibrate on the verified rows alone. They must be a random
            sample, of a size fixed beforehand, with none skipped.
        cover: `truth`; or `any`, where each candidate is an acceptable answer and sets need hold
            only one. That takes the threshold of `min`, and leaves out rows with no candidate.
        unlabelled: For a row that has no candidate: `refuse` it, or take it as `any` class.
        sample_weight: How much each row counts, for covariate shift with `max` or `cover="any"`:
            the ratio of test to calibration density at its features, on any scale.
        max_weight: A bound on that ratio for every test row, on the same scale.
        check: `fast` checks the cells that are read and a sample of row sums; `full` checks all.
        threads: The most threads to use; one per core by default. No result depends on it.

    Raises:
        InputError: For bad input, with its place.
        AssumptionError: If the rows contradict what the guarantee assumes: ids repeat, verified
            labels refute the candidates, the labelled rows are unlike the others, or false
            candidates are not random under `debiased`.

    Examples:
        >>> calibration = partialcp.calibrate(proba, candidates, alpha=0.1)
        >>> calibration.guarantee.status
        'proven'
    """
    batch = Batch(proba, candidates, weights, groups, ids, draws, verified, sample_weight)
    options: dict[str, Any] = {
        "rule": rule,
        "score": score,
        "classes": classes,
        "logits": logits,
        "mu": mu,
        "delta": delta,
        "per_class": per_class,
        "class_groups": class_groups,
        "miss_rate": miss_rate,
        "grid": grid,
        "p_values": p_values,
        "penalty": penalty,
        "k_reg": k_reg,
        "randomized": randomized or draws is not None,
        "seed": seed,
        "verified_at_random": verified_at_random,
        "cover": cover,
        "unlabelled": unlabelled,
        "max_weight": max_weight,
        "check": check,
        "threads": threads,
    }
    if is_table(proba):
        from partialcp._calibrate.tables import calibrate_table

        return calibrate_table(batch, alpha, options)
    settings = make_settings(alpha, **options)
    return settings.as_asked(calibrate_source(in_memory(batch, settings), settings))
