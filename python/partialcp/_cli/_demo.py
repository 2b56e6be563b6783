"""`partialcp demo`: the three jobs, on a bundled sample of a network's outputs."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

import partialcp
from partialcp import Comparison
from partialcp._cli._command import Option, print_json
from partialcp._cli._options import Json
from partialcp._measure.tables import comparison_notes, comparison_table

_SPLITS = 20
_VERIFIED = 200
_ERROR = 0.02
_GATE_ERROR = 0.1
_N_ANNOTATORS = 30
_VOTES_A_ROW = 3
_NAMES = ["top", "trouser", "pullover", "dress", "coat"]
_NAMES += ["sandal", "shirt", "sneaker", "bag", "boot"]
_INTRODUCTION = (
    "A real network's outputs on {:,} FashionMNIST images. The candidate sets and the annotators "
    "are simulated, and the data set's labels play the expert. Sets aim to cover 90% of true "
    "labels. Each figure is a mean of {} runs."
)
_COMPARING = (
    "Each rule calibrates on {:,} rows' simulated candidate sets, and is tested on {:,} of "
    "FashionMNIST's test images, which are a little harder. The target is 90% coverage."
)
_TITLES = {
    "instance": "1. False candidates look like the true class, as an annotator's would",
    "random-0.1": "2. False candidates are picked at random",
}


def sample(name: str) -> dict[str, Any]:
    """Returns a bundled sample's arrays, by name."""
    with (resources.files(__package__) / "samples" / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))


def _simulated_votes(rows: dict[str, Any]) -> partialcp.Votes:
    """Lets annotators of mixed skill name the truth, or else a candidate, or else any class."""
    rng = np.random.default_rng(0)
    truth = rows["cal_labels"]
    items = np.arange(len(truth)).repeat(_VOTES_A_ROW)
    panels = rng.random((len(truth), _N_ANNOTATORS)).argsort()[:, :_VOTES_A_ROW].ravel()
    skill = rng.uniform(0.5, 0.95, _N_ANNOTATORS)[panels]
    luck = rng.random(len(items))
    noise = rng.random((len(items), len(_NAMES)))
    guesses = (noise + rows["cal_candidates"][items] * (luck < (1 + skill) / 2)[:, None]).argmax(1)
    answers = {"id": items, "label": np.where(luck < skill, truth[items], guesses), "by": panels}
    votes = partialcp.Votes.from_long(answers, annotator="by", classes=range(len(_NAMES)))
    return votes.reindex(np.arange(len(truth)))


def _answered(job: Any, truth: NDArray[Any]) -> Any:
    while len(asked := job.next_rows(100)):
        job.record(asked, truth[asked])
    return job


def _halves(n_rows: int, seed: int) -> list[NDArray[Any]]:
    return np.array_split(np.random.default_rng(seed).permutation(n_rows), 2)


def _sets(
    rows: dict[str, Any], ways: dict[str, Callable[[NDArray[Any]], Any]]
) -> list[dict[str, Any]]:
    """Measures each way to calibrate, over splits of the rows into halves."""
    proba = rows["cal_proba"]
    truth = rows["cal_labels"]
    results = []
    for name, calibrate in ways.items():
        figures = []
        for seed in range(_SPLITS):
            old, new = _halves(len(proba), seed)
            calibration = calibrate(old)
            found = partialcp.evaluate(calibration.predict(proba[new]), truth[new])
            figures.append([found.mean_size, found.coverage])
        size, coverage = np.mean(np.array(figures), axis=0).tolist()
        status = calibration.guarantee.status
        results.append({"rule": name, "mean_size": size, "coverage": coverage, "status": status})
    return results


def _one_sample(rows: dict[str, Any], votes: partialcp.Votes) -> list[dict[str, Any]]:
    """Labels half of the rows by an audit, and measures its sets and its gate on the others."""
    proba = rows["cal_proba"]
    truth = rows["cal_labels"]
    runs = []
    for seed in range(_SPLITS):
        old, new = _halves(len(proba), seed)
        job = _answered(partialcp.Audit(proba[old], votes[old], error=_ERROR), truth[old])
        calibration = job.calibrate()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the gate accepts nothing")  # The mean shows it.
            gate = job.calibrate_gate(_GATE_ERROR)
        labels = partialcp.evaluate(job.finish(), truth[old])
        sets = partialcp.evaluate(calibration.predict(proba[new]), truth[new])
        answers = partialcp.evaluate(gate.predict(proba[new]), truth[new])
        runs.append(
            [
                {"sample": len(job.rows), "unseen": labels.accepted_share, "error": labels.error},
                {"mean_size": sets.mean_size, "coverage": sets.coverage},
                {"unseen": answers.accepted_share, "error": answers.error},
            ]
        )
    results = []
    for name, made, figures in zip(
        ("labels", "sets", "gate"), (job, calibration, gate), zip(*runs, strict=True), strict=True
    ):
        means = {
            key: float(np.mean([run[key] for run in figures if run[key] is not None]))
            for key in figures[0]
        }
        results.append({"result": name, **means, "status": made.guarantee.status})
    return results


def _three_jobs(rows: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    proba, candidates, truth = (rows[f"cal_{key}"] for key in ("proba", "candidates", "labels"))
    votes = _simulated_votes(rows)

    def verified(old: NDArray[Any]) -> Any:
        job = partialcp.Verification(proba[old], candidates[old], budget=_VERIFIED)
        return _answered(job, truth[old]).calibrate()

    def on(labels: Any, rule: str = "max") -> Callable[[NDArray[Any]], Any]:
        return lambda old: partialcp.calibrate(proba[old], labels[old], rule=rule)

    from_candidates = {
        "candidates alone": on(candidates),
        f"and {_VERIFIED} rows checked by an expert": verified,
        "all true labels, for comparison": on(truth),
    }
    from_votes = {
        "every answer given (rule max)": on(votes),
        "the majority's answer (rule majority)": on(votes, "majority"),
        "the likeliest answer (rule consensus)": on(votes, "consensus"),
    }
    return {
        "verified": _sets(rows, from_candidates),
        "votes": _sets(rows, from_votes),
        "certified": _one_sample(rows, votes),
    }


def _three_tables(found: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    line = "{:<44}{:>12}{:>10}  {}".format
    titles = {"verified": "candidate sets", "votes": f"{_VOTES_A_ROW} annotators' votes"}
    for number, (job, title) in enumerate(titles.items(), 1):
        yield "\n" + line(f"{number}. Sets from {title}", "labels a set", "coverage", "guarantee")
        for row in found[job]:
            figures = f"{row['mean_size']:.2f}", f"{row['coverage']:.1%}"
            yield line(f"   {row['rule']}", *figures, row["status"])
    labels, sets, gate = found["certified"]
    title = f"3. The votes, and one sample of {labels['sample']:.0f} rows"
    yield "\n" + line(title, "accepted", "wrong", "guarantee")
    for name, row in (
        (f"labels for the table, at most {_ERROR:.0%} wrong", labels),
        (f"a gate for new rows, at most {_GATE_ERROR:.0%} wrong", gate),
    ):
        yield line(f"   {name}", f"{row['unseen']:.0%}", f"{row['error']:.1%}", row["status"])
    name = f"   sets for new rows, of {sets['mean_size']:.2f} labels"
    yield line(name, "", f"{1 - sets['coverage']:.1%}", sets["status"])
    yield "\nOn votes, sets hold the annotators' label; the truth needs a further condition."
    yield "`partialcp demo --rules` compares all rules for candidate sets."


def _compare(rows: dict[str, Any], output: str = "proba", **options: Any) -> Comparison:
    calibrating = rows[f"cal_{output}"], rows["cal_candidates"]
    return partialcp.compare(
        *calibrating, rows[f"test_{output}"], labels=rows["test_labels"], **options
    )


def comparisons() -> dict[str, Comparison]:
    """Compares every rule on each bundled sample."""
    found = {name: _compare(sample(name)) for name in _TITLES}
    [row] = _compare(sample("instance"), "membership", score="membership", rules=["max"])
    found["instance"].rows.insert(1, row | {"rule": "max, score membership"})
    return found


def _report(rows: dict[str, Any]) -> partialcp.Report:
    old = partialcp.Batch(rows["cal_proba"], rows["cal_candidates"])
    calibration = partialcp.calibrate(old.proba, old.candidates, classes=_NAMES)
    labels = np.array(_NAMES)[rows["test_labels"]]
    return partialcp.report(calibration, rows["test_proba"], labels, calibration_rows=old)


def demo(
    rules: Annotated[
        bool, Option("--rules", help="Compare all rules for candidate sets instead.")
    ] = False,
    report: Annotated[
        str | None, Option(metavar="FILE", help="Also write an HTML report on the rule max.")
    ] = None,
    json: Json = False,
) -> None:
    """See what partialcp does, on a sample of FashionMNIST."""
    rows = sample("instance")
    n_rows = len(rows["cal_proba"])
    n_tested = len(rows["test_proba"])
    if report is not None:
        _report(rows).save(report)
    found = (
        {name: each.rows for name, each in comparisons().items()} if rules else _three_jobs(rows)
    )
    if json:
        print_json(found)
    elif rules:
        print(textwrap.fill(_COMPARING.format(n_rows, n_tested), 80))
        for name, title in _TITLES.items():
            print(f"\n{title}\n\n{comparison_table(found[name])}")
        print(f"\nWhat each rule guarantees\n\n{comparison_notes(found['random-0.1'])}")
    else:
        print(
            textwrap.fill(_INTRODUCTION.format(n_rows, _SPLITS), 80),
            *_three_tables(found),
            sep="\n",
        )
