"""Columns as tools write them are read rightly, or refused with the fix."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import partialcp as pcp
from partialcp.io import _layout, _lines, read_batches
from partialcp.io._formats import table_files
from partialcp.io._layout import Layout
from partialcp.io._reader import TableReader
from tables import DATA, EXPECTED, LISTS, NAMES, calibrated, frame, output, refusal, result, run

pytestmark = pytest.mark.usefixtures("folder")
LABELS = np.array(NAMES)[DATA.labels]


def write_lines(rows, path="a.jsonl"):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


@pytest.mark.parametrize("beside", [{}, {"note": {"a": 1}}])
def test_a_key_that_comes_late_is_refused(beside, monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 2000)
    rows = [row | beside for row in frame(list).to_dict("records")]
    write_lines([*rows[:70], *(row | {"group": "a"} for row in rows[70:])])
    message = refusal("calibrate a.jsonl --ignore note")
    assert "line 71: the rows before this one lack 'group'" in message


def test_a_named_key_may_be_left_out_where_it_is_empty(monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 2000)
    rows = frame(list).to_dict("records")
    write_lines([*rows[:70], *(rows[at] | {"true": LABELS[at]} for at in range(70, 80))])
    verified = [None] * 70 + LABELS[70:].tolist()
    expected = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, verified=verified)
    assert calibrated("a.jsonl", verified="true") == expected


@pytest.mark.skipif(
    not hasattr(pa.MemoryPool, "total_bytes_allocated"), reason="this PyArrow does not count bytes"
)
def test_nested_keys_of_an_ignored_column_are_not_parsed():
    rows = frame(list).to_dict("records")
    write_lines(
        row | {"note": {f"{at} {key}": 1 for key in range(200)}} for at, row in enumerate(rows)
    )
    before = pa.default_memory_pool().total_bytes_allocated()
    assert calibrated("a.jsonl", ignore="note") == EXPECTED
    assert pa.default_memory_pool().total_bytes_allocated() - before < 2_000_000


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1251", "кот"), ("cp1250", "żółw"), ("cp1252", "café"), ("shift_jis", "猫の目")],
)
def test_a_legacy_code_page_is_refused_where_it_is_read(name, encoding, word):
    def write(**columns):
        table = pd.DataFrame(columns | {"dog": 0.5, "label": ["dog"] * 20})
        lines = table.to_json(orient="records", lines=True, force_ascii=False)
        Path(name).write_text(table.to_csv() if name == "a.csv" else lines, encoding)

    write(**{word: 0.5})
    assert "--encoding" in refusal(f"calibrate {name}")
    assert "--encoding" in refusal(f"calibrate {name} --classes {word},dog")
    assert result(f"calibrate {name} --encoding {encoding}")["classes"] == [word, "dog"]
    write(cat=0.5, id=[word * at for at in range(1, 21)], **{word: word})
    assert "--encoding" in refusal(f"calibrate {name} --classes cat,dog")
    write(cat=0.5, **{word: word})
    assert result(f"calibrate {name} --classes cat,dog")["n_rows"] == 20


def test_a_stray_byte_in_utf8():
    Path("a.csv").write_bytes(frame().to_csv(index=False).encode().replace(b"0040", b"\xff"))
    assert "a.csv, line 42, column 'id': this is not valid text" in refusal("calibrate a.csv")


@pytest.mark.parametrize("spell", [list, str, lambda row: "|".join(map(str, row))])
def test_counts_given_as_candidates(spell):
    counts = [spell([0, 0, 0, 0, 3])] * 20
    pd.DataFrame({"proba": [[0.2] * 5] * 20, "candidates": counts}).to_parquet("a.parquet")
    assert "--votes" in refusal("calibrate a.parquet")


def test_masks_of_two_classes_as_text():
    pd.DataFrame({"0": 0.5, "1": 0.5, "candidates": ["[1, 0]"] * 20}).to_csv("a.csv")
    assert "as masks and counts do" in refusal("calibrate a.csv")


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_lists_that_could_be_counts_or_labels(name):
    rows = [{"0": 0.5, "1": 0.25, "2": 0.25, "candidates": [2, 0, 0]}] * 20
    write_lines(rows)
    pd.DataFrame(rows).to_parquet("a.parquet")
    assert "counts or labels; name a column of counts with --votes" in refusal(f"calibrate {name}")


def weighted(path, **options):
    return pcp.calibrate_chunks(lambda: read_batches(path, **options), 0.5, rule="weighted")


@pytest.mark.parametrize("spell", [list, "|".join, json.dumps])
def test_repeats_under_weighted(spell):
    frame(lambda row: spell(row + row[:1])).to_parquet("a.parquet")
    message = refusal("calibrate a.parquet --rule weighted")
    assert "row 0, column 'candidates': a label is repeated" in message
    with pytest.raises(pcp.InputError, match="Votes"):
        weighted("a.parquet")
    assert calibrated("a.parquet") == EXPECTED


@pytest.mark.parametrize("numbers", [np.arange(1, 81), np.arange(80) * 37 % 101, 7, 0])
def test_a_column_of_whole_numbers_is_no_class(numbers):
    table, fix = frame(epoch=numbers), "--ignore epoch, or list the classes with --classes"
    table.to_csv("a.csv", index=False)
    assert not np.any(numbers) or fix in refusal("calibrate a.csv")
    table[NAMES] = np.log(DATA.proba + 0.01)
    table.to_csv("a.csv", index=False)
    assert fix in refusal("calibrate a.csv --logits")
    with pytest.raises(pcp.InputError, match="only whole numbers"):
        next(read_batches("a.csv"))
    assert result("calibrate a.csv --logits --ignore epoch")["classes"] == NAMES
    assert (
        "epoch"
        in result("calibrate a.csv --logits --classes", ",".join([*NAMES, "epoch"]))["classes"]
    )


def test_a_column_of_whole_numbers_is_a_class_where_the_calibration_names_it():
    table, classes = frame(owl=1), [*NAMES, "owl"]
    table.to_csv("a.csv", index=False)
    calibration = pcp.calibrate(table[classes], LISTS, 0.5, logits=True)
    calibration.save("cal.json")
    output("predict cal.json a.csv -o sets.npy")
    assert np.array_equal(np.load("sets.npy"), calibration.predict(table[classes]))


def test_a_column_of_weights_serves_the_rule_that_takes_them():
    counts = DATA.mask * (1 + (64 * DATA.proba).astype(int) ** 2)
    frame(weights=counts.tolist()).to_parquet("a.parquet")
    options = {"classes": NAMES, "rule": "weighted"}
    expected = pcp.calibrate(DATA.proba, DATA.mask, 0.5, weights=counts, **options)
    assert weighted("a.parquet") == expected != weighted("a.parquet", ignore="weights")
    assert calibrated("a.parquet") == EXPECTED


def test_a_class_that_calibration_did_not_see():
    pcp.calibrate(DATA.proba * 9, DATA.mask, 0.5, classes=NAMES, logits=True).save("cal.json")
    table = frame(year=2020, note="x", owl=0.25)
    table[NAMES] *= 9
    table.to_csv("a.csv")
    message = refusal("predict cal.json a.csv")
    assert "the calibration has no class 'owl'" in message
    assert message.endswith("--ignore owl")
    assert not run("predict cal.json a.csv --ignore owl").stderr
    # Spare columns that are not valid text, or that rows leave out, neither hide it nor fail.
    text = Path("a.csv").read_bytes().replace(b",x,", b",\xff,").replace(b"owl", b"owl,Approve")
    Path("a.csv").write_bytes(text)
    assert refusal("predict cal.json a.csv") == message
    assert not run("predict cal.json a.csv --ignore owl").stderr


def test_rs_missing_value_gets_the_flag_that_reads_it():
    Path("a.csv").write_text("cat,dog,label\n1,0,cat\n1,0,NA\n")
    assert refusal("calibrate a.csv").endswith("say so with --abstain NA")


@pytest.mark.parametrize("kind", [pa.list_view, pa.large_list_view])
def test_list_views(kind):
    lists = pa.array(LISTS[::-1], kind(pa.string_view())).take(np.arange(80)[::-1])
    table = pa.table(frame().drop(columns="candidates")).append_column("candidates", lists)
    with pa.ipc.new_file("a.arrow", table.schema) as writer:
        writer.write_table(table)
    assert calibrated("a.arrow") == EXPECTED


@pytest.mark.parametrize("names", [NAMES, ["1", "2", "3", "0"]])
def test_hugging_faces_class_labels(names):
    def write(columns):
        label = {"names": names, "_type": "ClassLabel"}
        features = {"label": label, "candidates": {"feature": label, "_type": "List"}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table(columns, metadata=metadata), "a.parquet")
        return calibrated("a.parquet")

    columns = dict(sorted(zip(names, DATA.proba.T, strict=True)))
    precise = pcp.calibrate(DATA.proba, DATA.labels, 0.5).threshold
    assert write(columns | {"label": DATA.labels}).threshold == precise
    assert write(columns | {"candidates": DATA.lists}).threshold == EXPECTED.threshold
    packed = write({"proba": DATA.proba.tolist(), "label": DATA.labels})
    assert (packed.classes, packed.threshold) == (names, precise)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_top_k_tokens_as_text_are_names(name):
    def write(tokens):
        table = pd.DataFrame(
            {"indices": [tokens] * 20, "logprobs": [[-0.1, -3]] * 20, "label": "2"}
        )
        getattr(table, f"to_{name[2:]}")(name)

    command = f"calibrate {name} --indices indices --classes 1,2,3,4,5 --k 2 -o cal.json"
    for tokens in (["2", "1"], [1, 0]):
        write(tokens)
        output(command)
        assert output(f"predict cal.json {name}").splitlines()[1] == "2,1"
    write("2|1")
    assert "names or positions" in refusal(command)


@pytest.mark.parametrize("spell", [list, "|".join])
def test_parquets_dictionaries_differ_between_row_groups(spell, monkeypatch):
    monkeypatch.setattr("partialcp.io._columnar._LEAST_DICTIONARY_ROWS", 1)
    table = frame(spell)
    table.to_parquet("a.parquet", row_group_size=9)
    first = next(
        TableReader(Layout(wanted=frozenset({"candidates"}))).batches(table_files("a.parquet"))
    )
    assert "dictionary" in str(first.cells["candidates"].type)
    assert calibrated("a.parquet") == EXPECTED
    table.at[61, "candidates"] = spell(["NA", "owl"])
    table.to_parquet("a.parquet", row_group_size=9)
    assert "row 61, column 'candidates': label 'owl'" in refusal("calibrate a.parquet")


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(NAMES)])
def test_parquet_from_polars_is_read_as_dictionaries(kind, monkeypatch):
    monkeypatch.setattr("partialcp.io._columnar._LEAST_DICTIONARY_ROWS", 1)
    table = pl.from_pandas(frame(list)).cast({"candidates": pl.List(kind)})
    table.write_parquet("a.parquet", row_group_size=30)
    assert calibrated("a.parquet") == EXPECTED


def test_polars_categories_and_views():
    table = pl.from_pandas(frame(list, group=DATA.groups.astype(str))).with_columns(
        pl.col("group").cast(pl.Categorical),
        pl.col("id").cast(pl.Categorical),
        pl.col("candidates").cast(pl.List(pl.Enum(NAMES))),
    )
    table.write_ipc("a.arrow")
    groups = DATA.groups.astype(str)
    assert calibrated("a.arrow") == pcp.calibrate(
        DATA.proba, LISTS, 0.5, classes=NAMES, groups=groups
    )
    EXPECTED.save("cal.json")
    assert output("predict cal.json a.arrow").splitlines()[1].startswith("0000,")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_with_names_beyond_latin():
    rows = np.array([(0.75, 0.25, "кот")] * 20, [("кот", "f8"), ("пёс", "f8"), ("label", "U3")])
    np.save("a.npy", rows)
    assert calibrated("a.npy").classes == ["кот", "пёс"]


def test_ids_with_two_dimensions():
    EXPECTED.save("cal.json")
    np.savez("a.npz", proba=DATA.proba, id=np.arange(80)[:, None])
    assert output("predict cal.json a.npz").splitlines()[2].startswith("1,")
    np.savez("a.npz", proba=DATA.proba, id=np.zeros((80, 2)))
    assert "column 'id': this must have one value per row" in refusal("predict cal.json a.npz")


def test_rows_may_omit_unused_cells_at_their_end():
    header, rows = frame().to_csv(index=False).split("\n", 1)
    Path("a.csv").write_text(f"{header},site,note\n{rows}", "utf-8")
    assert calibrated("a.csv", classes=NAMES) == EXPECTED
    assert "the header has 8 cells, and this row 6" in refusal("calibrate a.csv --group site")


def spark_vector(row):
    if (used := np.flatnonzero(row)).size < 4:
        return {"type": 0, "size": 4, "indices": used.tolist(), "values": row[used].tolist()}
    return {"type": 1, "size": None, "indices": None, "values": row.tolist()}


@pytest.mark.parametrize(
    "column",
    [
        pa.array([*map(spark_vector, DATA.proba)]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(DATA.proba)),
    ],
    ids=["Spark", "tensor"],
)
def test_vector_columns(column):
    assert 0 < np.count_nonzero(DATA.proba.all(axis=1)) < 80
    pq.write_table(pa.table({"proba": column, "candidates": LISTS}), "a.parquet")
    assert calibrated("a.parquet", classes=NAMES) == EXPECTED


def test_too_many_columns():
    Path("a.csv").write_text("," * _layout.MAX_COLUMNS + "\n1,2\n")
    assert "more than 524,288 columns" in refusal("calibrate a.csv")


@pytest.mark.parametrize("filler", ["x", "é"])
def test_the_limit_on_a_line_is_exact(filler, monkeypatch):
    monkeypatch.setattr(_lines, "MAX_LINE", 1000)
    monkeypatch.setattr(_lines, "BLOCK", 300)
    text = "cat,dog,label,id\n" + "1,0,cat,{}\n0,1,dog,b\n"
    Path("a.csv").write_text(text.format(filler * 992), "utf-8")
    assert calibrated("a.csv").n_rows == 2
    Path("a.csv").write_text(text.format(filler * 993), "utf-8")
    assert "line 2: a row is longer than 1,000" in refusal("calibrate a.csv")


def test_an_empty_first_row_group_does_not_swell_the_batches(monkeypatch):
    monkeypatch.setattr("partialcp.io._columnar.BATCH_CELLS", 100)
    table = pa.table({"proba": DATA.proba.tolist(), "label": DATA.labels})
    with pq.ParquetWriter("a.parquet", table.schema) as writer:
        writer.write_table(table[:0])
        writer.write_table(table)
    assert [batch.proba.n_rows for batch in read_batches("a.parquet")] == [20] * 4


def test_class_columns_with_a_prefix():
    table = frame(age=1).rename(columns={name: f".pred_{name}" for name in NAMES})
    table.to_csv("a.csv", index=False)
    assert "pass --class-prefix .pred_" in refusal("calibrate a.csv --ignore age")
    table.assign(**{".pred_class": LABELS}).to_csv("a.csv", index=False)
    assert calibrated("a.csv", class_prefix=".pred_") == EXPECTED
    EXPECTED.save("cal.json")
    assert "pass --class-prefix .pred_" in refusal("predict cal.json a.csv")
    output("predict cal.json a.csv --class-prefix .pred_ -o sets.npy")
    assert np.array_equal(np.load("sets.npy"), EXPECTED.predict(DATA.proba))


def test_one_column_of_logits_may_lie_between_0_and_1():
    p, labels = DATA.proba[:, 0], np.where(DATA.mask[:, 0], "yes", "no")
    pd.DataFrame({"p": p, "label": labels}).to_csv("a.csv")
    both = np.stack([0 * p, p], axis=1)
    expected = pcp.calibrate(both, labels, classes=["no", "yes"], logits=True)
    output("calibrate a.csv --proba p --classes no,yes --logits -o cal.json")
    output("predict cal.json a.csv --proba p -o sets.npy")
    assert np.array_equal(np.load("sets.npy"), expected.predict(both))


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("logits", [False, True])
def test_one_column_for_two_classes(name, logits):
    p, labels = DATA.proba[:, 0] * (1 + 9 * logits), np.where(DATA.mask[:, 0], "yes", "no")
    getattr(pd.DataFrame({"p": p, "label": labels}), f"to_{name[2:]}")(name)
    both = np.stack([0 * p if logits else 1 - p, p], axis=1)
    expected = pcp.calibrate(both, labels, classes=["no", "yes"], logits=logits)
    output(f"calibrate {name} --proba p --classes no,yes -o cal.json" + " --logits" * logits)
    assert pcp.load("cal.json") == expected
    output(f"predict cal.json {name} --proba p -o sets.npy")
    assert np.array_equal(np.load("sets.npy"), expected.predict(both))
    assert "pass --proba p and --classes" in refusal(f"calibrate {name}")
    assert "name both with --classes" in refusal(f"calibrate {name} --proba p")
    if logits:
        assert "pass --logits" in refusal(f"calibrate {name} --proba p --classes no,yes")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.jsonl"])
def test_top_k_lists(name):
    rng = np.random.default_rng(0)
    indices = np.array([rng.choice(50_000, 4, replace=False) for _ in range(80)])
    logprobs = -1.5 - np.cumsum(rng.integers(1, 9, (80, 4)), axis=1) / 8
    answers = [[int(row[at % 3]), 7] for at, row in enumerate(indices)]
    # A server has added a token to every other row.
    rows = [slice(3 + at % 2) for at in range(80)]
    table = pd.DataFrame({"candidates": answers})
    table["tokens"] = [own[kept].tolist() for own, kept in zip(indices, rows, strict=True)]
    table["logprobs"] = [own[kept].tolist() for own, kept in zip(logprobs, rows, strict=True)]
    options = {"orient": "records", "lines": True} if name == "a.jsonl" else {}
    getattr(table, f"to_{name[2:].removesuffix('l')}")(name, **options)
    top = pcp.TopK(indices, logprobs, 50_000, k=3)
    expected = pcp.calibrate(top, answers, cover="any")
    command = f"calibrate {name} --indices tokens --cover any"
    assert "with --n-classes" in refusal(command)
    assert refusal(f"{command} --n-classes 50000").endswith("with --k")
    for more in ("", "--scheduler sync"):
        output(f"{command} --n-classes 50000 --k 3 -o cal.json {more}")
        assert pcp.load("cal.json") == expected
    output(f"predict cal.json {name} --indices tokens -o sets.parquet")
    assert pq.read_table("sets.parquet")["set"].to_pylist() == expected.predict(top).to_lists()


@pytest.mark.parametrize("packed", [False, True])
def test_half_precision_is_not_widened(packed):
    half = DATA.proba.astype(np.float16)
    columns = dict(zip(NAMES, half.T.copy(), strict=True))
    lists = {"proba": pa.FixedSizeListArray.from_arrays(half.ravel(), 4)}
    pq.write_table(pa.table((lists if packed else columns) | {"candidates": LISTS}), "a.parquet")
    [batch] = read_batches("a.parquet", classes=NAMES)
    assert all(
        each.dtype == np.float16 and not each.flags.writeable for each in batch.proba.columns()
    )
    assert calibrated("a.parquet", classes=NAMES) == EXPECTED


@pytest.mark.parametrize("other", ["North", "north.", "\N{FULLWIDTH LATIN SMALL LETTER N}orth"])
def test_a_group_spelt_in_two_ways(other):
    frame(group=["north", other] * 40).to_csv("a.csv")
    assert f"'north' and '{other}' are two groups" in run("calibrate a.csv").stderr


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    ("columns", "flags", "fix"),
    [
        ({"w": 2.0}, "--weights w", "pass --sample-weight"),
        ({"w": 2}, "--weights w --rule weighted", "pass --sample-weight"),
        ({"weights": 2.0}, "", "--ignore weights or, for one weight per row, pass --sample-weight"),
        ({"sample_weight": 2.5}, "", "name it with --sample-weight sample_weight"),
        ({"verified": LABELS}, "", "name it with --verified verified"),
        ({".pred_class": LABELS}, "", "pass --class-prefix .pred_"),
    ],
)
def test_a_column_whose_role_was_not_named(name, columns, flags, fix):
    getattr(frame(**columns), f"to_{name[2:]}")(name)
    assert fix in refusal(f"calibrate {name} --alpha 0.5 {flags}")


def test_a_class_may_have_the_name_of_a_role():
    pd.DataFrame({"spam": 0.25, "verified": 0.75, "label": ["spam"] * 20}).to_csv("a.csv")
    assert calibrated("a.csv").classes == ["spam", "verified"]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="this PyArrow has no such type")
def test_groups_that_are_uuids():
    groups = pa.array([bytes(16)] * 80, pa.uuid())
    pq.write_table(pa.table(frame()).append_column("group", groups), "a.parquet")
    assert [*calibrated("a.parquet").thresholds] == ["00000000-0000-0000-0000-000000000000"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_many_columns_do_not_shrink_the_batches(name, monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 20_000)
    monkeypatch.setattr("partialcp.io._columnar.BATCH_CELLS", 2000)
    table = pd.DataFrame(np.eye(300, 1100)).rename(columns=str)
    getattr(pd.concat([table, pd.Series(0, table.index, name="label")], axis=1), f"to_{name[2:]}")(
        name
    )
    sizes = [batch.proba.n_rows for batch in read_batches(name)]
    assert sum(sizes) == 300
    assert 1 < len(sizes) <= 3


def test_a_block_of_blank_json_lines(monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 300)
    text = frame(list).to_json(orient="records", lines=True)
    Path("a.jsonl").write_text("\n" * 700 + text.replace("\n", "\n" * 700, 5))
    assert calibrated("a.jsonl") == EXPECTED
