import os
import socket
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import partialcp.dask
import samples
from partialcp._cluster import partitions
from tables import DATA, EXPECTED, NAMES, frame, output, refusal, run

pytestmark = pytest.mark.usefixtures("folder")
PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 6000)
GROUPS = np.repeat([2, 0, 1], 2000)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "options",
    [
        *({"rule": rule} for rule in [*samples.QUANTILE_RULES, "debiased"]),
        {"rule": "weighted", "weights": MASK * PROBA, "groups": GROUPS},
        {"per_class": True, "alpha": [0.3, 0.5]},
        {"score": "aps", "seed": 3},
    ],
)
def test_arrays_on_the_local_scheduler(options):
    found = pcp.dask.calibrate(da.from_array(PROBA, (333, 2)), da.from_array(MASK, 1000), **options)
    assert found == pcp.calibrate(PROBA, MASK, **options)


def test_unknown_and_empty_chunks():
    kept = da.from_array(np.arange(6000) > 1500, 500)
    found = pcp.dask.calibrate(da.from_array(PROBA, 500)[kept], da.from_array(LABELS, 500)[kept])
    assert found == pcp.calibrate(PROBA[1501:], LABELS[1501:])


def test_predict_on_arrays_draws_as_in_memory():
    one, other = (pcp.calibrate(PROBA, MASK, score="aps", seed=1, groups=GROUPS) for _ in range(2))
    for seed in (None, None, 7):
        sets = pcp.dask.predict(one, da.from_array(PROBA, 700), groups=GROUPS, seed=seed)
        assert np.array_equal(sets.compute(), other.predict(PROBA, groups=GROUPS, seed=seed))


@pytest.mark.parametrize("spell", [list, "|".join])
def test_data_frames(spell):
    table = dd.from_pandas(frame(spell), npartitions=3)
    assert pcp.dask.calibrate(table, alpha=0.5) == EXPECTED
    assert pcp.dask.calibrate(table[NAMES], table["candidates"], 0.5) == EXPECTED
    sets = pcp.dask.predict(EXPECTED, table).compute()
    assert sets["set"].tolist() == EXPECTED.predict(DATA.proba).to_lists()
    assert sets["id"].tolist() == frame()["id"].tolist()


def test_parquet_on_a_cluster(client, monkeypatch):
    monkeypatch.setattr(partitions, "_TASK_ROWS", 15)
    Path("parts").mkdir()
    frame().drop(columns="id")[:50].to_parquet("parts/0.parquet", row_group_size=10)
    frame().drop(columns="id").iloc[50:, ::-1].to_parquet("parts/1.parquet")
    options = {"alpha": 0.5, "score": "aps", "seed": 1}
    expected = pcp.calibrate(DATA.proba, DATA.mask, classes=NAMES, **options)
    assert pcp.dask.calibrate("parts", scheduler=client, **options) == expected
    address = f"--scheduler {client.scheduler.address}"
    output(f"calibrate parts --alpha 0.5 --score aps --seed 1 -o cal.json {address}")
    assert pcp.load("cal.json") == expected
    assert output(f"predict cal.json parts --seed 2 {address}") == output(
        "predict cal.json parts --seed 2"
    )
    sets = pcp.dask.predict(pcp.load("cal.json"), "parts", seed=2).compute(scheduler=client)
    assert sets["set"].tolist() == expected.predict(DATA.proba, seed=2).to_lists()


def test_real_data_on_a_cluster(client, data):
    rows = np.load(data / "fashion" / "random-0.1.npz")
    arrays = rows["cal_proba"], rows["cal_candidates"]
    for rule in [*samples.QUANTILE_RULES, "debiased"]:
        chunked = (da.from_array(array, 700) for array in arrays)
        found = pcp.dask.calibrate(*chunked, rule=rule, scheduler=client)
        assert found == pcp.calibrate(*arrays, rule=rule)


def test_a_workers_error_names_the_place(client):
    table = frame()
    table.loc[33, "NA"] = 7
    table.to_parquet("a.parquet")
    message = refusal(f"calibrate a.parquet --scheduler {client.scheduler.address}")
    assert "a.parquet, row 33, column 'NA'" in message
    with pytest.raises(pcp.InputError, match="partition 1, row 13, column 'NA'"):
        pcp.dask.calibrate(dd.from_pandas(table, npartitions=4), scheduler=client)
    with pytest.raises(pcp.InputError, match="row 33, column 1"):
        pcp.dask.calibrate(da.from_array(table[NAMES].to_numpy(), 10), DATA.mask)


def test_a_workers_warning_reaches_the_command_line(client):
    pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, groups=["a"] * 80).save("cal.json")
    frame(group="b").to_parquet("a.parquet")
    done = run(f"predict cal.json a.parquet --scheduler {client.scheduler.address}")
    assert "warning: calibration saw no rows of the groups 'b'" in done.stderr


def test_a_worker_killed_in_mid_job_changes_nothing(client, folder):
    marker = folder / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    proba = da.from_array(PROBA, 300).map_blocks(die_once, meta=PROBA[:0])
    before = set(client.run(os.getpid).values())
    assert pcp.dask.calibrate(proba, MASK, scheduler=client) == pcp.calibrate(PROBA, MASK)
    assert marker.exists()
    assert not before <= set(client.run(os.getpid).values())


def test_no_scheduler_at_the_address(monkeypatch):
    monkeypatch.setattr("partialcp._cluster.partitions._CONNECT_SECONDS", 0.3)
    frame().to_parquet("a.parquet")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert "no Dask scheduler answers" in refusal(f"calibrate a.parquet --scheduler {address}")


def test_rows_in_memory_are_refused():
    with pytest.raises(pcp.InputError, match="need no Dask"):
        pcp.dask.calibrate(pd.DataFrame(PROBA))


@pytest.mark.parametrize("form", ["sets", "frame", "lazy frame", "votes"])
def test_an_array_with_named_candidates(form):
    mask = pd.DataFrame(DATA.mask, columns=NAMES).iloc[:, ::-1]
    given = {
        "sets": pcp.LabelSets.from_mask(mask),
        "frame": mask,
        "lazy frame": dd.from_pandas(mask, npartitions=3),
        "votes": pcp.Votes.from_counts(mask),
    }[form]
    assert pcp.dask.calibrate(da.from_array(DATA.proba, 25), given, 0.5, classes=NAMES) == EXPECTED


def test_votes_are_joined_to_arrays_and_frames():
    long = frame(list).explode("candidates").iloc[::-1]
    votes, ids = pcp.Votes.from_long(long, label="candidates"), frame()["id"].to_numpy(str)
    proba = da.from_array(DATA.proba, 25)
    assert pcp.dask.calibrate(proba, votes, 0.5, classes=NAMES, ids=ids) == EXPECTED
    table = dd.from_pandas(frame().set_index("id")[NAMES], npartitions=3)
    assert pcp.dask.calibrate(table, votes, 0.5) == EXPECTED
    narrowed = pcp.dask.predict(EXPECTED, proba, candidates=votes, ids=ids).compute()
    assert np.array_equal(narrowed, EXPECTED.predict(DATA.proba, candidates=DATA.mask))
    with pytest.raises(pcp.InputError, match="but the predictions do not"):
        pcp.dask.calibrate(proba, votes, classes=NAMES)


def test_an_index_and_partition_keys_are_no_classes():
    frame(year=np.arange(80) % 2).rename_axis("row").to_parquet(
        "parts", partition_cols=["year"], index=True
    )
    assert pcp.dask.calibrate(dd.read_parquet("parts"), alpha=0.5) == EXPECTED
    frame(group=DATA.groups).to_parquet("groups", partition_cols=["group"])
    grouped = pcp.calibrate(
        DATA.proba, DATA.mask, 0.5, classes=NAMES, groups=DATA.groups.astype(str)
    )
    assert pcp.dask.calibrate("groups", alpha=0.5) == grouped


def test_groups_from_pd_cut():
    table = dd.from_pandas(frame(group=pd.cut(np.arange(80), [-1, 39, 79])), npartitions=3)
    assert [*pcp.dask.calibrate(table, alpha=0.5).thresholds] == ["(-1, 39]", "(39, 79]"]


@pytest.mark.parametrize("source", ["frame", "csv", "parquet"])
def test_predictions_keep_the_index_through_parquet(source):
    table = (
        frame().set_axis(pd.Index(np.arange(80) * 3, name="row")) if source == "frame" else frame()
    )
    data = dd.from_pandas(table, npartitions=3)
    if source != "frame":
        getattr(data, f"to_{source}")("parts/*.csv" if source == "csv" else "parts")
    sets = pcp.dask.predict(EXPECTED, data if source == "frame" else "parts")
    assert sets.compute()["set"].list.len().tolist() == EXPECTED.predict(DATA.proba).sizes.tolist()
    sets.to_parquet("sets")
    written = pd.read_parquet("sets")
    assert written.index.tolist() == table.index.tolist()
    assert [*map(list, written["set"])] == EXPECTED.predict(DATA.proba).to_lists()


def test_an_index_of_ids_is_written_once():
    pcp.dask.predict(EXPECTED, dd.from_pandas(frame().set_index("id"), 2)).to_parquet("sets")
    written = pd.read_parquet("sets")
    assert (written.index.tolist(), [*written]) == (frame()["id"].tolist(), ["set", "size"])


@pytest.mark.parametrize(
    "columns",
    [
        {"0": 0.5, "1": 0.5, "candidates": [[1, 0]] * 20},
        {"0": 0.5, "1": 0.5, "candidates": [*np.ones((20, 2), int)]},
        {"proba": [*PROBA[:20]], "label": 0},
    ],
)
def test_arrays_that_dask_turned_into_text(columns):
    with pytest.raises(pcp.InputError, match=r"dataframe\.convert-string"):
        pcp.dask.calibrate(dd.from_pandas(pd.DataFrame(columns), npartitions=2))
    with dask.config.set({"dataframe.convert-string": False}):
        masks = {"candidates": [*np.array(columns["candidates"], bool)]} if "0" in columns else {}
        table = dd.from_pandas(pd.DataFrame(columns | masks), npartitions=2)
        assert pcp.dask.calibrate(table).n_rows == 20


def merged():
    """Each computation of this frame gives its rows in another order."""
    left = pd.DataFrame(PROBA).rename(columns=str).assign(id=np.arange(6000))
    right = pd.DataFrame({"id": np.arange(6000), "label": LABELS})[::-1]
    return dd.from_pandas(left, 3).merge(dd.from_pandas(right, 3, sort=False), on="id")


def test_votes_are_joined_to_a_lazy_merge():
    votes = pcp.Votes.from_long({"id": np.arange(6000), "label": LABELS})
    expected = pcp.calibrate(PROBA, LABELS).threshold
    table = merged().drop(columns="label").map_partitions(lambda part: part.sample(frac=1))
    assert pcp.dask.calibrate(table, votes).threshold == expected
    with pytest.raises(pcp.InputError, match="other rows each time"):
        pcp.dask.calibrate(table.map_partitions(lambda part: part.sample(frac=0.9)), votes)


def test_an_array_and_a_series_of_one_merge():
    table, expected = merged(), pcp.calibrate(PROBA, LABELS).threshold
    classes = [*map(str, range(PROBA.shape[1]))]
    assert pcp.dask.calibrate(table[classes], table["label"]).threshold == expected
    with pytest.raises(pcp.InputError, match="persist it before"):
        pcp.dask.calibrate(table[classes].to_dask_array(), table["label"])
    table = table.persist()
    assert pcp.dask.calibrate(table[classes].to_dask_array(), table["label"]).threshold == expected


def test_probabilities_for_a_calibration_on_logits_are_refused():
    calibration = pcp.calibrate(np.log(PROBA + 1e-9), MASK, logits=True)
    with pytest.raises(pcp.InputError, match="these are probabilities"):
        pcp.dask.predict(calibration, da.from_array(PROBA, 2000)).compute()
    with pytest.raises(pcp.InputError, match="these are probabilities"):
        pcp.dask.calibrate(da.from_array(PROBA, 2000), MASK, logits=True)


def test_a_gate_on_tables():
    table = pd.DataFrame(PROBA).rename(columns=str).assign(label=LABELS, group=GROUPS)
    table.to_parquet("a.parquet")
    expected = pcp.calibrate_gate(PROBA, LABELS.astype(str), 0.2, classes=[*"01234"]).predict(PROBA)
    gate = pcp.dask.calibrate_gate(dd.from_pandas(table, 3), error=0.2)
    gate.save("gate.json")
    found = pcp.dask.predict(gate, "a.parquet").compute()
    assert 0 < expected.accepted.sum() < 6000
    assert found["accepted"].tolist() == expected.accepted.tolist()
    assert found["label"].tolist() == expected.labels.tolist()
    assert output("predict gate.json a.parquet --scheduler sync") == (
        printed := output("predict gate.json a.parquet")
    )
    assert printed.count(",true\n") == expected.accepted.sum()
    assert "a gate gives no sets" in refusal("predict gate.json a.parquet --no-allow-empty")


def test_a_seed_is_refused_on_few_rows_but_not_on_small_chunks():
    calibration = pcp.calibrate(PROBA, MASK, score="aps", seed=1)
    sets = pcp.dask.predict(calibration, da.from_array(PROBA[:40], 10), seed=2).compute()
    assert np.array_equal(sets, calibration.predict(PROBA[:40], seed=2))
    for few in (da.from_array(PROBA[:5]), dd.from_pandas(pd.DataFrame(PROBA[:5]), 1)):
        with pytest.raises(pcp.InputError, match="the same draws"):
            pcp.dask.predict(calibration, few, seed=2)


@pytest.mark.parametrize("form", ["array", "columns", "lists", "files"])
@pytest.mark.parametrize("rule", ["majority", "consensus"])
def test_the_panels_rules(form, rule, client):
    rng, (n, width) = np.random.default_rng(1), PROBA[:900].shape
    wrong = rng.random((n, 4)) < [0.1, 0.3, 0.5, 0.6]
    answers = np.where(wrong, rng.integers(width, size=wrong.shape), LABELS[:n, None])
    long = {"id": np.repeat(np.arange(n), 4), "label": answers.ravel(), "by": [*"abcd"] * n}
    votes, ids = pcp.Votes.from_long(long, annotator="by"), np.arange(n)
    options = {"rule": rule, "class_groups": {label: label % 2 for label in range(width)}}
    options |= {} if form == "lists" else {"classes": range(width)}
    expected = pcp.calibrate(PROBA[:n], votes, ids=ids, **options)
    table = pd.DataFrame({"proba": PROBA[:n].tolist(), "id": ids})
    if form == "array":
        data, options = da.from_array(PROBA[:n], 300), options | {"ids": ids}
    elif form == "files":
        dd.from_pandas(pd.DataFrame(PROBA[:n]).rename(columns=str).assign(id=ids), 3).to_parquet(
            "t"
        )
        data = "t"
    else:
        with dask.config.set({"dataframe.convert-string": False}):
            data = dd.from_pandas(
                table if form == "lists" else pd.DataFrame(PROBA[:n]).assign(id=ids), 3
            )
    assert pcp.dask.calibrate(data, votes, scheduler=client, **options) == expected
