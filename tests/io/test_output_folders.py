"""A folder of Parquet parts holds what one file would, and appears whole or not at all."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import partialcp as pcp
from partialcp.io import Table, _columnar, _write_columnar
from tables import EXPECTED, frame, output, refusal, run

PREDICT = "predict cal.json a.parquet -o"


@pytest.fixture(autouse=True)
def _files(folder, monkeypatch):
    monkeypatch.setattr(_columnar, "BATCH_CELLS", 60)
    monkeypatch.setattr(_write_columnar, "_PART_ROWS", 20)
    frame().to_parquet("a.parquet", row_group_size=30)
    EXPECTED.save("cal.json")


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_the_parts_hold_the_rows_of_one_file_in_order():
    assert output(f"{PREDICT} sets/") == output(f"{PREDICT} sets.parquet")
    names = sorted(path.name for path in Path("sets").iterdir())
    assert names[:3] == ["part-000000.parquet", "part-000001.parquet", "part-000002.parquet"]
    assert pq.read_table("sets").equals(pq.read_table("sets.parquet"))
    assert pd.read_parquet("sets")["id"].tolist() == frame()["id"].tolist()


def test_no_byte_depends_on_the_threads():
    output(f"{PREDICT} sets/ --threads 1")
    expected = everything()
    output(f"{PREDICT} sets/ --threads 4")
    assert everything() == expected


def test_an_earlier_result_goes_whole():
    output(f"{PREDICT} sets/")
    Path("sets/.DS_Store").touch()
    frame()[:5].to_parquet("a.parquet")
    EXPECTED.predict(Table("a.parquet"), output=Path("sets"))
    assert sorted(everything()) == ["a.parquet", "cal.json", "sets", "sets/part-000000.parquet"]
    assert len(pq.read_table("sets")) == 5


def add_a_column(path):
    table = pq.read_table(path)
    pq.write_table(table.append_column("checked", table["size"]), path)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("notes.txt", Path.touch),
        (".DS_Store", Path.mkdir),
        ("part-000009.parquet", frame().to_parquet),
        ("part-000001.parquet", add_a_column),
    ],
)
def test_a_folder_with_anything_else_is_kept(name, make):
    output(f"{PREDICT} sets/")
    make(Path("sets", name))
    before = everything()
    assert f"holds '{name}', which is no earlier result" in refusal(f"{PREDICT} sets/")
    assert everything() == before


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("./", "this folder holds an input"),
        ("sets.csv/", "would get Parquet"),
        ("sets.csv.gz/", "would get Parquet"),
        ("notes/", "this is a file"),
    ],
)
def test_names_that_cannot_be_meant(name, problem):
    Path("notes").write_text("mine")
    before = everything()
    assert problem in refusal(f"{PREDICT} {name}")
    assert everything() == before


def test_a_late_bad_row_leaves_the_earlier_result():
    output(f"{PREDICT} sets/")
    spoilt = frame()
    spoilt.loc[79, "NA"] = -1
    spoilt.to_parquet("a.parquet", row_group_size=30)
    before = everything()
    assert "row 79" in refusal(f"{PREDICT} sets/")
    assert everything() == before


def test_a_full_disk_leaves_the_earlier_result(monkeypatch):
    output(f"{PREDICT} sets/")
    before = everything()
    synced = []

    def sync(handle):
        synced.append(handle)
        if len(synced) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    done = run(f"{PREDICT} sets/")
    assert done.exit_code
    assert "sets/" in done.stderr
    assert everything() == before


def test_a_failed_swap_puts_the_earlier_result_back(monkeypatch):
    output(f"{PREDICT} sets/")
    before = everything()
    rename = Path.rename

    def refuse_the_new_one(path, target):
        if path.suffix == ".tmp":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refuse_the_new_one)
    with pytest.raises(PermissionError):
        EXPECTED.predict(Table("a.parquet"), output="sets/")
    assert everything() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("renamed", "kept"), [("sets", "earlier"), (".tmp", "new")])
def test_a_signal_during_the_swap_leaves_one_whole_folder(renamed, kept):
    Path("sets").mkdir()
    Path("sets/earlier").touch()
    code = f"""if True:
        import pathlib, signal
        from partialcp._atomic import replacing_folder

        def rename_and_end(path, target, rename=pathlib.Path.rename):
            rename(path, target)
            if path.name.endswith({renamed!r}):
                signal.raise_signal(signal.SIGTERM)

        pathlib.Path.rename = rename_and_end
        with replacing_folder("sets", bool) as folder:
            (folder / "new").touch()
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM
    assert sorted(everything()) == ["a.parquet", "cal.json", "sets", f"sets/{kept}"]


def test_best_labels_go_to_a_folder_but_not_over_sets():
    best = pcp.aggregate(pcp.Votes.from_counts([[2, 1], [0, 3], [1, 2]]))
    best.write_labels("labels.parquet")
    for _ in range(2):
        best.write_labels("labels/")
        assert pq.read_table("labels").equals(pq.read_table("labels.parquet"))
    output(f"{PREDICT} sets/")
    before = everything()
    with pytest.raises(pcp.InputError, match="name another output"):
        best.write_labels("sets/")
    assert everything() == before
