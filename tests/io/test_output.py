"""What goes in comes out: ids exactly, text as text, and files whole."""

import csv
import io
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import _core
from partialcp._atomic import replacing
from partialcp.io._write_text import write_text
from tables import DATA, output, refusal

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and modes")
NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
TEXTS = st.text(
    st.sampled_from("=+-@'\",;|\t\r\n 0.1eA") | st.characters(codec="utf-8", min_codepoint=1)
)


@pytest.fixture(autouse=True)
def _calibration(folder):
    pcp.calibrate([[1.0, 0.0]] * 20, ["a"] * 20, classes=["a", "b"]).save("cal.json")


def write(name, ids):
    rows, kind = [{"id": each, "a": 1, "b": 0} for each in ids], Path(name).suffix[1:]
    if kind in ("csv", "tsv"):
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(
                file, ["id", "a", "b"], dialect={"csv": "excel"}.get(kind, "excel-tab")
            )
            writer.writeheader()
            writer.writerows(rows)
    elif kind in ("json", "jsonl"):
        Path(name).write_text(
            json.dumps(rows) if kind == "json" else "\n".join(map(json.dumps, rows))
        )
    else:
        huge = isinstance(ids, list) and isinstance(ids[0], int) and max(ids) >= 2**63
        ids = pa.array(ids, pa.uint64() if huge else None) if isinstance(ids, list) else ids
        table = pa.table({"id": ids, "a": [1.0] * len(ids), "b": [0.0] * len(ids)})
        (pq.write_table if kind == "parquet" else pa.feather.write_feather)(table, name)


def read_ids(name):
    data, kind = Path(name).read_bytes(), Path(name).suffix[1:]
    if kind in ("csv", "tsv"):
        text = io.StringIO(data.decode(), newline="")
        return [row["id"] for row in csv.DictReader(text, delimiter="\t" if kind == "tsv" else ",")]
    if kind == "jsonl":
        return [json.loads(line, parse_constant=pytest.fail)["id"] for line in data.splitlines()]
    return (pq if kind == "parquet" else pa.feather).read_table(name)["id"].to_pylist()


def would_run(cell):
    return cell.lstrip(" \t\r\n\f").startswith(tuple("=+-@")) and not NUMBER.fullmatch(cell)


@pytest.mark.parametrize("source", ["csv", "tsv", "jsonl", "json", "parquet", "arrow"])
@settings(max_examples=15)
@given(
    st.one_of(
        st.lists(each, min_size=1, max_size=5)
        for each in (st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**64 - 1), TEXTS)
    )
)
@example([1, 2**64 - 1, 2**53 + 1])
@example(["1", "007", "1e3", "NA", "2020-01-01", " a", "x, ", "a\r\nb", "a\r=2+2"])
def test_ids_come_out_as_they_went_in(source, ids):
    write(f"a.{source}", ids)
    ids = [*map(str, ids)] if source in ("csv", "tsv") else ids
    inert = ["'" * would_run(str(each)) + str(each) for each in ids]
    for target in ("csv", "tsv", "jsonl", "parquet", "arrow"):
        output(f"predict cal.json a.{source} -o sets.{target}")
        assert read_ids(f"sets.{target}") == (inert if target in ("csv", "tsv") else ids)


@given(
    st.lists(TEXTS, min_size=1, max_size=4),
    st.sampled_from([pa.string(), pa.string_view(), pa.binary()]),
)
@example(["=1+1", "+1+1", "-A1", "a\r=2+2", "a;=2", "@x", "-4", "-1.5e3"], pa.string_view())
def test_text_stays_text_in_csv(ids, kind):
    # PyArrow 18 crashes in writing views that come from a cast.
    write("a.arrow", pa.array(ids, kind) if kind == pa.string_view() else pa.array(ids).cast(kind))
    text = output("predict cal.json a.arrow").replace("\0", "?")  # Python 3.10 reads no NUL.
    rows = [*csv.reader(io.StringIO(text, newline=""))]
    assert len(rows) == len(ids) + 1
    assert not any(would_run(cell) for row in rows for cell in row)
    assert [row[0] for row in rows[1:] if NUMBER.fullmatch(row[0])] == [
        *filter(NUMBER.fullmatch, ids)
    ]


@pytest.mark.parametrize("target", ["csv", "jsonl", "parquet"])
def test_ids_of_two_types_are_exact_or_refused(target):
    write("1.parquet", [1])
    write("2.parquet", ["007"])
    command = f"predict cal.json 1.parquet 2.parquet -o sets.{target}"
    if target == "parquet":
        assert "int64 in some rows and string in others" in refusal(command)
    else:
        output(command)
        assert [*map(str, read_ids(f"sets.{target}"))] == ["1", "007"]


def test_json_ids_of_mixed_types_keep_their_digits():
    write("a.jsonl", [1.5] * 101 + [2**53 + 1, 2**70])
    output("predict cal.json a.jsonl -o sets.csv")
    assert read_ids("sets.csv")[-3:] == ["1.5", str(2**53 + 1), str(2**70)]


@pytest.mark.parametrize("n_more", [0, 15, 40])
@given(st.lists(TEXTS, min_size=1, max_size=4, unique=True), st.lists(TEXTS, max_size=4))
@example(["a", 'a "long" name of many bytes', "\\"], ["\x01"])
def test_lines_are_what_the_standard_library_reads_back(n_more, classes, ids):
    classes = [*classes, *(f"class number {at}" for at in range(n_more))]
    mask = np.random.default_rng(len(ids)).random((len(ids), len(classes))) < 0.6
    sets, numbers = pcp.LabelSets.from_mask(mask, classes), [-(2**63), 2**63 - 1, None, 0]
    columns = {"id": pa.array(ids, pa.string()), "n": pa.array(numbers[: len(ids)], pa.int64())}
    write_text([columns | {"set": sets}], lines := io.BytesIO(), delimiter=None)
    expected = zip(ids, numbers, sets.to_lists(), strict=False)
    assert [(*json.loads(line).values(),) for line in lines.getvalue().splitlines()] == [*expected]
    write_text([columns | {"set": sets}], lines := io.BytesIO())
    _, *rows = csv.reader(io.StringIO(lines.getvalue().decode(), newline=""))
    spelt = [json.loads(c) if c.startswith("[") else c.split("|") * bool(c) for *_, c in rows]
    assert spelt == sets.to_lists()
    assert not any(would_run(cell) for row in rows for cell in row)


@pytest.mark.parametrize("name", ["sets.csv", "sets.jsonl", "sets.parquet", "sets.npy"])
def test_sets_of_every_class_are_written_in_slices(name, monkeypatch):
    rows = {"indices": [[0, 1]] * 30, "logprobs": [[-1.0, -2.0]] * 30, "label": 5}
    pd.DataFrame(rows).assign(id=range(30)).to_parquet("a.parquet")
    output("calibrate a.parquet --indices indices --n-classes 300 --k 2 -o c")
    monkeypatch.setattr("partialcp.io._results._SLICE_LABELS", 1000)
    to_offsets, sizes = pcp.LabelSets.to_offsets, [0]
    monkeypatch.setattr(
        pcp.LabelSets, "to_offsets", lambda sets: sizes.append(len(sets)) or to_offsets(sets)
    )
    output(f"predict c a.parquet -o {name}")
    assert max(sizes) <= 4
    assert np.load(name).sum() == 9000 if name == "sets.npy" else len(read_ids(name)) == 30


def test_a_new_group_of_top_k_rows_is_predicted_in_small_batches(monkeypatch):
    rows = {"indices": [[0, 1]] * 30, "logprobs": [[-1.0, -2.0]] * 30, "label": 0, "id": range(30)}
    pd.DataFrame(rows).assign(group="a").to_parquet("a.parquet")
    pd.DataFrame(rows).assign(group=["a", "new"] * 15).to_parquet("b.parquet")
    output("calibrate a.parquet --indices indices --n-classes 300 --k 2 -o c")
    monkeypatch.setattr("partialcp._predict.rows._MOST_LABELS", 1200)
    predict, sizes = _core.predict_ragged, []
    monkeypatch.setattr(
        _core, "predict_ragged", lambda *given: sizes.append(found := predict(*given)) or found
    )
    output("predict c b.parquet -o sets.parquet")
    assert max(len(indices) for indices, _ in sizes) <= 1200
    assert pq.read_table("sets.parquet")["size"].to_pylist() == [1, 300] * 15


def test_parquet_holds_plain_lists_and_keeps_the_ids_type():
    ids = pa.array([1, 2], pa.timestamp("ms", "Europe/Paris"))
    write("a.arrow", ids)
    output("predict cal.json a.arrow -o sets.parquet")
    expected = pa.table({"id": ids, "set": [["a"], ["a"]], "size": [1, 1]})
    assert pq.read_table("sets.parquet") == expected


def test_bytes_and_nan():
    write("a.parquet", [b"ab"])
    write("b.parquet", [np.nan, 1.5])
    write("c.parquet", [b"\xff"])
    assert output("predict cal.json a.parquet") == "id,set,size\nab,a,1\n"
    output("predict cal.json a.parquet b.parquet -o sets.jsonl")
    assert read_ids("sets.jsonl") == ["ab", None, 1.5]
    assert "is not text" in refusal("predict cal.json c.parquet -o sets.csv")


@pytest.mark.parametrize(
    "command",
    [
        "calibrate p.npy --candidates c.npy -o c.npy",
        "calibrate p.npy --candidates c.npy -o link.npy",
        "predict cal.json p.npy --id c.npy -o c.npy",
        "predict cal.json p.npy -o cal.json",
        "train p.npy --candidates c.npy -o c.npy",
        "calibrate p.npy --annotations a.csv -o a.csv",
        "calibrate p.npy --taxonomy t.json -o t.json",
    ],
)
def test_no_input_is_overwritten(command):
    np.save("p.npy", DATA.proba)
    np.save("c.npy", DATA.mask)
    os.link("c.npy", "link.npy")
    pd.DataFrame({"id": [1], "label": [0]}).to_csv("a.csv")
    Path("t.json").write_text("{}")
    assert "this is also an input" in refusal(command)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize(
    "writing",
    [
        "replacing('cal.json') as path: path.write_text('x')",
        "replacing_folder('sets/', bool) as path: (path / 'part').write_text('x')",
    ],
)
def test_a_signal_leaves_no_partial_file(name, writing, folder):
    number = int(getattr(signal, name))
    code = (
        "import signal; from partialcp._atomic import replacing, replacing_folder\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        f"with {writing}; signal.raise_signal({number})"
    )
    before = Path("cal.json").read_text()
    assert subprocess.run([sys.executable, "-c", code]).returncode == -number
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("cal.json", before)]


@posix
def test_a_private_file_is_private_from_the_start_and_its_folder_synced(folder, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))
    Path("cal.json").chmod(0o600)
    with replacing("cal.json") as temporary:
        assert temporary.stat().st_mode & 0o777 == 0o600
    assert synced == [Path("cal.json").stat().st_ino, folder.stat().st_ino]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
