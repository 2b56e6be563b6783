"""Threads share a table's row groups, and nothing shows how they did."""

import threading
import warnings
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp._errors import collected_warnings, warn
from partialcp.io import Table, _columnar, read_votes
from partialcp.io._threads import in_order, in_parallel, in_turn

N_ROWS = 1500
NAMES = ["a", "b", "c", "d"]
ROWS = samples.exact_rows(1, N_ROWS, len(NAMES), grain=1024)
#: Row groups of several batches, one that is huge, tiny ones, and a file for each.
SHAPES = ["groups", "huge", "tiny", "files"]
#: Long enough for any machine. Only a failing test waits so long.
PATIENCE = 60


def task(steps):
    for step in steps:
        if step == "fail":
            raise LookupError(steps)
        if step == "warn":
            warn(f"a task of {len(steps)} steps")
        elif step == "in turn":
            in_turn(partial(warn, "a step"))
        else:
            yield step


def transcript(results):
    events = []
    with collected_warnings() as said:
        try:
            for result in results:
                events.append((result, list(said)))
                said.clear()
        except LookupError as error:
            events.append((error.args, list(said)))
    events.append(list(said))
    return events


@given(
    st.lists(
        st.lists(st.integers(0, 9) | st.sampled_from(["warn", "in turn", "fail"]), max_size=5)
    ),
    st.integers(1, 5),
)
def test_results_warnings_and_the_first_error_are_those_of_one_thread(steps, threads):
    expected = transcript(chain.from_iterable(map(task, steps)))
    assert transcript(in_order(map(task, steps), threads)) == expected


def test_a_later_task_may_fail_first_and_is_not_reported():
    later_has_failed = threading.Event()

    def work(item):
        if item == 1:
            assert later_has_failed.wait(PATIENCE)
        if item == 2:
            later_has_failed.set()
        if item:
            raise LookupError(item)

    with pytest.raises(LookupError, match="1"):
        list(in_parallel(work, range(3), threads=2))


def test_endless_tasks_are_taken_only_a_few_ahead_and_their_threads_end():
    before = set(threading.enumerate())
    numbers = count()
    results = in_parallel(abs, numbers, threads=3)
    assert [next(results) for _ in range(20)] == list(range(20))
    started = set(threading.enumerate()) - before
    results.close()
    for thread in started:
        thread.join(PATIENCE)
    assert started
    assert not any(thread.is_alive() for thread in started)
    assert next(numbers) <= 20 + 2 * 3


@pytest.fixture(params=SHAPES)
def store(request, folder, monkeypatch):
    """Writes a table in one of the shapes, and returns its path."""
    monkeypatch.setattr(_columnar, "BATCH_CELLS", 256)
    if request.param == "huge":
        monkeypatch.setattr(_columnar, "_MOST_PART_BYTES", 1000)

    def store(**changed):
        columns = {"id": np.arange(N_ROWS), **dict(zip(NAMES, ROWS.proba.T, strict=True))}
        columns["candidates"] = [[NAMES[label] for label in row] for row in ROWS.lists]
        table = pa.table(columns | changed)
        if request.param != "files":
            size = {"groups": 300, "huge": N_ROWS, "tiny": 7}[request.param]
            pq.write_table(table, "t.parquet", row_group_size=size)
            return "t.parquet"
        Path("t").mkdir()
        for number in range(5):
            pq.write_table(table.slice(300 * number, 300), f"t/{number}.parquet")
        return "t"

    return store


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("rule", ["max", "weighted"])
def test_a_calibration_is_that_of_the_arrays(store, rule, threads):
    groups = np.array(["north", "south", "east"])[np.arange(N_ROWS) // 600]
    expected = pcp.calibrate(ROWS.proba, ROWS.mask, 0.3, rule=rule, groups=groups, classes=NAMES)
    found = pcp.calibrate(Table(store(group=groups)), alpha=0.3, rule=rule, threads=threads)
    assert found.thresholds == expected.thresholds
    assert found.n_rows == N_ROWS


@pytest.mark.parametrize("threads", [1, 4])
def test_votes_meet_their_rows_in_every_part(store, threads):
    voted = np.random.default_rng(0).permutation(N_ROWS)[:1000]
    answers = {"id": voted, "label": np.array(NAMES)[ROWS.labels[voted]]}
    pq.write_table(pa.table(answers), "answers.parquet", row_group_size=100)
    path = store()
    votes = read_votes("answers.parquet", classes=NAMES)
    with pytest.warns(pcp.CalibrationWarning, match="500 predictions that nobody annotated"):
        found = pcp.calibrate(Table(path), votes, 0.3, threads=threads)
    assert found.threshold == pcp.calibrate(ROWS.proba[voted], ROWS.labels[voted], 0.3).threshold


@pytest.mark.parametrize("seed", [None, 3])
def test_randomised_sets_do_not_depend_on_the_threads(store, seed):
    path = store()
    written = set()
    for threads in (1, 2, 5):
        calibration = pcp.calibrate(
            ROWS.proba, ROWS.mask, 0.5, score="aps", randomized=True, seed=1, classes=NAMES
        )
        calibration.predict(Table(path), output="sets.csv", seed=seed, threads=threads)
        written.add(Path("sets.csv").read_text())
    assert len(written) == 1


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_first_bad_row_is_named(store, threads):
    spoilt = ROWS.proba[:, 0].copy()
    spoilt[[890, 901, 1210, 1499]] = np.nan
    path = store(a=spoilt)
    place = "2.parquet, row 290," if path == "t" else "t.parquet, row 890,"
    with pytest.raises(pcp.InputError, match=place):
        pcp.calibrate(Table(path), threads=threads)
    calibration = pcp.calibrate(ROWS.proba, ROWS.mask, classes=NAMES)
    for output in ("sets.csv", "sets.parquet", "sets/"):
        with pytest.raises(pcp.InputError, match=place):
            calibration.predict(Table(path), output=output, threads=threads)
    assert [entry.name for entry in Path().iterdir()] == [path]


@pytest.mark.parametrize("threads", [1, 5])
def test_groups_are_compared_with_their_first_spelling(store, threads):
    groups = np.repeat(["south", "North", "north", "NORTH"], [595, 5, 300, 600])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pcp.calibrate(Table(store(group=groups)), alpha=0.5, threads=threads)
    assert [str(each.message).split(";")[0] for each in caught] == [
        "'North' and 'north' are two groups",
        "'North' and 'NORTH' are two groups",
    ]
