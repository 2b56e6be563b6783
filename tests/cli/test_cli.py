import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
from partialcp._cli import program
from partialcp._cli._demo import sample
from partialcp.io import _lines
from tables import DATA, EXPECTED, LISTS, NAMES, frame, labelled, output, refusal, result, run

PROGRAM = [sys.executable, "-m", "partialcp"]
VERIFIED = [NAMES[label] if row % 3 else None for row, label in enumerate(DATA.labels)]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and terminals")


@pytest.fixture(autouse=True)
def _files(folder):
    labelled().to_csv("a.csv", index=False)
    EXPECTED.save("cal.json")


def test_version_and_help():
    assert output("--version") == f"partialcp {pcp.__version__}\n"
    assert "..." not in output("--help").partition("Commands:")[2]
    for command in program.list_commands(None)[1:]:
        assert f"  partialcp {command} " in (shown := output(command, "--help"))
        assert max(map(len, shown.splitlines())) <= 80, command


def test_demo_shows_the_gain():
    found = result("demo --rules")
    random, instance = ({row["rule"]: row for row in found[k]} for k in ("random-0.1", "instance"))
    assert random["debiased"]["mean_size"] < 1.1 < 9 < random["max"]["mean_size"]
    assert min(random["debiased"]["coverage"], instance["max"]["coverage"]) >= 0.9
    assert instance["debiased"]["status"] == "refused"
    assert f"{instance['max']['mean_size']:.4f}" in output("demo --rules")


@pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--rule mix --mu 0.25", {"rule": "mix", "mu": 0.25}),
        ("--rule weighted --weights votes", {"rule": "weighted", "weights": DATA.votes}),
        ("--group site", {"groups": DATA.groups.astype(str)}),
        ("--per-class", {"per_class": True}),
        ("--cover any", {"cover": "any"}),
        ("--verified true", {"verified": VERIFIED}),
        (
            "--verified true --verified-at-random",
            {"verified": VERIFIED, "verified_at_random": True},
        ),
        ("--sample-weight site --max-weight 2", {"sample_weight": DATA.groups, "max_weight": 2}),
        ("--delta 0.2 --miss-rate 0.1", {"delta": 0.2, "miss_rate": 0.1}),
        (
            "--score raps --seed 4 --penalty 0.5 --k-reg 2",
            {"score": "raps", "seed": 4, "penalty": 0.5, "k_reg": 2, "ids": frame()["id"]},
        ),
    ],
)
def test_calibrate(flags, options):
    frame(votes=DATA.votes.tolist(), site=DATA.groups, true=VERIFIED).to_parquet("a.parquet")
    ignored = "--ignore votes --ignore site --ignore true"
    summary = result(f"calibrate a.parquet {ignored} --alpha 0.5 -o c {flags}")
    expected = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, **options)
    assert pcp.load("c") == expected
    assert result(f"calibrate a.parquet {ignored} --alpha 0.5 --scheduler sync {flags}") == summary
    assert float(summary["threshold"]) == expected.threshold
    assert (summary["n_rows"], summary["rule"], summary["alpha"]) == (
        expected.n_rows,
        expected.rule,
        0.5,
    )


def test_a_warning_is_one_line_on_stderr():
    done = run("calibrate a.csv --alpha 0.001")
    assert done.stderr.startswith("warning: too few rows")
    assert (done.exit_code, done.stderr.count("\n")) == (0, 1)
    assert "threshold  inf" in done.stdout


def test_large_sets_point_to_verify():
    rows = sample("instance")
    np.savez("a.npz", proba=rows["cal_proba"], candidates=rows["cal_candidates"])
    assert "partialcp verify --help" in " ".join(output("calibrate a.npz").split())
    np.savez("a.npz", proba=rows["test_proba"], label=rows["test_labels"])
    assert "partialcp verify" not in " ".join(output("calibrate a.npz").split())


def test_verified_at_random_needs_no_candidates():
    frame(true=VERIFIED).drop(columns="candidates").to_csv("a.csv")
    found = result("calibrate a.csv --verified true --verified-at-random")
    assert found["n_rows"] == len([*filter(None, VERIFIED)])


def test_compare_gives_a_column_only_to_the_rules_that_take_it():
    labelled(true=VERIFIED).to_csv("a.csv")
    rows = result("compare a.csv a.csv --verified true --rule max,mean")["rows"]
    for row, flag in zip(rows, ("--verified", "--ignore"), strict=True):
        alone = result(f"calibrate a.csv --rule {row['rule']} {flag} true")
        assert row["threshold"] == alone["threshold"]


def test_labels_alone_are_precise():
    labelled().drop(columns="candidates").to_csv("a.csv")
    assert result("calibrate a.csv --rule min")["guarantee"]["status"] == "proven"


def test_predict_by_group_within_the_candidates():
    frame(group=DATA.groups).to_parquet("a.parquet")
    output("calibrate a.parquet --alpha 0.5 -o cal.json")
    output("predict cal.json a.parquet --narrow --no-allow-empty -o sets.npy")
    grouped = pcp.calibrate(DATA.proba, DATA.mask, 0.5, groups=DATA.groups)
    options = {"groups": DATA.groups, "candidates": DATA.mask, "allow_empty": False}
    assert np.array_equal(np.load("sets.npy"), grouped.predict(DATA.proba, **options))
    assert "no column 'group'" in refusal("predict cal.json a.csv")


def test_evaluate():
    expected = pcp.evaluate(EXPECTED.predict(DATA.proba), np.array(NAMES)[DATA.labels], LISTS)
    found = result("evaluate cal.json a.csv")
    figures = json.loads(json.dumps(asdict(expected)))
    assert {name: found[name] for name in figures} == figures
    assert output("evaluate cal.json a.csv") == f"{expected}\n"


@pytest.mark.filterwarnings("ignore:.*is exactly 0")
def test_compare():
    rules = ["max", "mean", "weighted"]
    expected = pcp.compare(
        DATA.proba,
        DATA.mask,
        DATA.proba,
        labels=DATA.labels,
        test_candidates=DATA.mask,
        rules=rules,
    )
    found = result("compare a.csv a.csv --rule max,mean --rule weighted --alpha 0.1 --plot a.png")
    assert found["rows"] == expected.rows
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("calibrate b.csv", "b.csv: there is no such file"),
        ("calibrate a.csv a.csv", "named twice"),
        ("calibrate a.csv --alpha 90", "alpha must be"),
        ("calibrate a.csv --rule best", "choose from max"),
        ("calibrate a.csv --weights w", "--rule weighted"),
        ("calibrate a.csv --candidates sets", "no column 'sets'"),
        ("calibrate a.csv -o a.csv", "also an input"),
        ("calibrate a.csv -o nowhere/cal.json", "no such folder"),
        ("calibrate a.csv --model a.csv", "not a whole saved model"),
        ("predict a.csv a.csv", "a.csv: this is no saved calibration"),
        ("predict b.json a.csv", "b.json: No such file"),
        ("predict cal.json a.csv -o sets.xlsx", "unknown output type"),
        ("compare a.csv a.csv --plot a.doc", "unknown image type"),
        ("reproduce lost --data .", "published at"),
    ],
)
def test_bad_input(command, message):
    assert message in refusal(command)


SECRET_URI = "nowhere://key:SEC/RET@bucket/a.csv?token=SECRET"


@pytest.mark.parametrize(
    "command",
    [
        "{}",
        "calibrate {}",
        "calibrate a.csv --alpha {}",
        "calibrate a.csv --{}",
        *(f"calibrate a.csv {flag} {{}}" for flag in ("-o", "--annotations", "--class-groups")),
        "calibrate a.csv --taxonomy {}",
        "calibrate a.csv --label {}",
        "predict {} a.csv",
        "verify a.csv -o {}",
        "verify a.csv --answers {}",
        "compare a.csv a.csv --plot {}",
        "compare a.csv a.csv {}",
    ],
)
def test_no_message_shows_credentials(command):
    done = run(command.format(SECRET_URI))
    assert done.exit_code == 2
    assert not re.search("SEC|RET", done.stdout + done.stderr)


def test_no_repeated_flag_is_dropped():
    done = run("calibrate a.csv --alpha 0.1 --alpha 0.2")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "--alpha is given 2 times" in done.stderr


@pytest.mark.filterwarnings("ignore:too few rows")
@pytest.mark.parametrize("name", ["tiers.json", "tiers.csv"])
def test_class_groups(name):
    tiers = dict(zip(NAMES, ["a", "a", "b", "b"], strict=True))
    Path("tiers.json").write_text(json.dumps(tiers))
    pd.Series(tiers, name="group").rename_axis("class").to_csv("tiers.csv")
    options = {"classes": NAMES, "rule": "weighted", "class_groups": tiers}
    output(f"calibrate a.csv --alpha 0.5 --rule weighted --class-groups {name} -o c")
    assert pcp.load("c") == pcp.calibrate(DATA.proba, DATA.mask, 0.5, **options)
    assert "also an input" in refusal(f"calibrate a.csv --class-groups {name} -o {name}")


def test_a_named_index_is_carried_and_sets_no_draws():
    calibration = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, score="aps", seed=1)
    calibration.save("c")
    frame(site=["a", "b"] * 40).drop(columns="id").set_index("site").to_parquet("a.parquet")
    output("predict c a.parquet --seed 2 -o sets.parquet")
    sets = pd.read_parquet("sets.parquet")
    assert sets["site"].tolist() == ["a", "b"] * 40
    assert [*map(list, sets["set"])] == calibration.predict(DATA.proba, seed=2).to_lists()


def test_a_seed_on_few_rows_needs_ids():
    pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, score="aps", seed=1).save("c")
    frame()[:3].to_csv("a.csv")
    assert output("predict c a.csv --seed 2").count("\n") == 4
    assert "the same draws" in refusal("predict c a.csv --seed 2 --ignore id")


def test_a_command_starts_without_the_slow_imports():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
    code += "from partialcp._cli import main; main()"
    arguments = ["calibrate", "a.csv", "--alpha", "0.5"]
    modules = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()
    assert "pyarrow" in modules
    assert not {"pandas", "scipy", "rich", "jinja2", "dask", "torch"} & {*modules}


def test_a_missing_class_column():
    frame().drop(columns="007").to_csv("a.csv")
    assert "no column for '007'" in refusal("predict cal.json a.csv")


@pytest.mark.parametrize("name", ["sets.csv", "sets.parquet"])
def test_a_bad_last_row_leaves_the_old_output(name, folder, monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 300)
    Path(name).write_text("old")
    with Path("a.csv").open("a") as file:
        file.write("last,2,0,0,0,NA,NA\n")
    assert "line 82" in refusal(f"predict cal.json a.csv -o {name}")
    assert Path(name).read_text() == "old"
    assert len(list(folder.iterdir())) == 3


@posix
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_in_mid_write_leaves_the_old_output(killed):
    # Past the size limit a write fails, or with the default action kills the process.
    code = (
        "import resource, signal; from partialcp._cli import main;"
        f"signal.signal(signal.SIGXFSZ, signal.{'SIG_DFL' if killed else 'SIG_IGN'});"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); main()"
    )
    Path("sets.csv").write_text("old")
    arguments = ["predict", "cal.json", "a.csv", "-o", "sets.csv"]
    done = subprocess.run([sys.executable, "-Bc", code, *arguments], capture_output=True, text=True)
    assert done.returncode < 0 if killed else done.returncode == 2
    assert killed or done.stderr == "error: sets.csv: File too large\n"
    assert Path("sets.csv").read_text() == "old"


@posix
def test_progress_goes_to_a_terminals_stderr():
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    shown = subprocess.check_output(
        [*PROGRAM, "calibrate", "a.csv"], stderr=theirs, env=environment
    )
    os.close(theirs)
    assert b"pass 1" in os.read(ours, 1 << 16)
    assert shown.decode() == output("calibrate a.csv")


def test_train_then_calibrate_and_predict_from_features():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=900)
    names, false = np.array(["ant", "bee", "NA"]), (labels + rng.integers(1, 3, 900)) % 3
    table = pd.DataFrame(4 * np.eye(3)[labels] + rng.standard_normal((900, 3)), columns=[*"xyz"])
    table["label"] = names[labels]
    table["candidates"] = table["label"].where(
        rng.random(900) < 0.6, table["label"] + "|" + names[false]
    )
    table[:500].to_csv("train.csv")
    table[500:700].to_parquet("cal.parquet")
    table.iloc[700:, ::-1].to_csv("test.csv")
    trained = result("train train.csv -o model --epochs 10 --members 2")
    assert (trained["classes"], trained["n_features"]) == (["NA", "ant", "bee"], 3)
    assert result("calibrate cal.parquet --model model -o c")["score"] == trained["score"]
    assert result("evaluate c test.csv --model model")["coverage"] >= 0.9
    compared = result("compare cal.parquet test.csv --model model --rule max,min")["rows"]
    for row in compared:
        alone = result(f"calibrate cal.parquet --model model --rule {row['rule']}")
        assert row["threshold"] == alone["threshold"]
    assert "are training rows" in refusal("calibrate train.csv --model model")
    output("calibrate cal.parquet --model model --rule min --alpha 0.5 -o c")
    output("predict c test.csv --model model --no-allow-empty -o sets.parquet")
    assert np.mean(pd.read_parquet("sets.parquet")["set"].str[0] == names[labels[700:]]) > 0.95
    assert "calibrate with this model" in refusal("predict cal.json test.csv --model model")
    table.assign(y=table["y"].where(table.index != 3, np.inf)).to_csv("test.csv")
    assert "test.csv, line 5, column 'y'" in refusal("predict c test.csv --model model")
