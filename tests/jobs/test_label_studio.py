"""A job's tasks for Label Studio, and its exports, shaped as version 1.23 writes them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
from tables import output, refusal, result

pytestmark = pytest.mark.usefixtures("folder")

NAMES = ["café", "a & <b>", "$5 bill", "007", "1.1", "1.10", "x,y", "[noise]"]
PROBA = np.random.default_rng(0).dirichlet([0.1] * 8, 300)
TABLE = pd.DataFrame(PROBA, columns=NAMES).assign(
    id=np.arange(300)[::-1] + 1,
    url=[f"https://example.com/{row}.JPG" for row in range(300)],
    **{"the text": "<i>it</i> costs $x"},
)
AUDIT = ["audit rows.parquet --error 0.2 --budget 200 --show url --show", "the text"]


def started():
    TABLE.to_parquet("rows.parquet")
    output(*AUDIT, "--job", "review")
    tasks = json.loads(Path("review/label-studio-tasks.json").read_bytes())
    return tasks, ElementTree.parse("review/label-studio-config.xml").getroot()


def annotated(tasks, view):
    """Picks each choice in turn, and presses Skip on the last task."""
    choices = [each.get("alias") or each.get("value") for each in view.iter("Choice")]
    for number, task in enumerate(tasks, 1):
        chosen = {"value": {"choices": [choices[(number - 1) % len(choices)]]}, "type": "choices"}
        is_last = number == len(tasks)
        annotation = {
            "id": number,
            "completed_by": 1,
            "result": [] if is_last else [chosen | {"from_name": "label", "to_name": "shown1"}],
            "was_cancelled": is_last,
            "created_at": "2026-01-05T08:54:27.954382Z",
        }
        yield task | {"id": number, "annotations": [annotation], "predictions": []}


def flat(tasks):
    for task in tasks:
        [annotation] = task["annotations"]
        chosen = [each["value"]["choices"][0] for each in annotation["result"]]
        row = task["data"] | {"id": task["id"], "label": "".join(chosen)}
        yield row | {"annotator": 1, "annotation_id": annotation["id"]}


EXPORTS = {
    "export.json": lambda tasks: Path("export.json").write_text(json.dumps(tasks)),
    "min.json": lambda tasks: Path("min.json").write_text(json.dumps([*flat(tasks)])),
    "export.csv": lambda tasks: pd.DataFrame(flat(tasks)).to_csv("export.csv", index=False),
}


def test_the_configuration_shows_what_the_tasks_hold():
    tasks, view = started()
    sheet = pd.read_csv("review/to-check.csv")
    assert [task["data"]["ticket"] for task in tasks] == sheet["ticket"].tolist()
    shown = [(each.tag, each.get("value")) for each in view if each.tag in ("Text", "Image")]
    cells = [(tag, tasks[0]["data"][variable.removeprefix("$")]) for tag, variable in shown]
    assert cells == [*zip(("Text", "Image", "Text"), map(str, sheet.iloc[0, :3]), strict=True)]
    values = [each.get("value") for each in view.iter("Choice")]
    assert [value.replace("\u200b", "") for value in values] == [*NAMES, "?"]
    assert "$5" not in "".join(values)


@pytest.mark.parametrize("name", EXPORTS)
def test_its_export_is_taken_up(name):
    tasks, view = started()
    EXPORTS[name]([*annotated(tasks, view)])
    assert result(f"audit --job review --answers {name}")["rows_left"] == 1
    found = pcp.load("review").finish()
    rows = [300 - int(task["data"]["id"]) for task in tasks[:-1]]
    labels = [
        label if is_checked else "?"
        for label, is_checked in zip(found.labels[rows], found.checked[rows], strict=True)
    ]
    assert labels == ([*NAMES, "?"] * 23)[:199]
    assert json.loads(Path("review/label-studio-tasks.json").read_bytes()) == tasks[-1:]


def test_another_job_takes_the_datas_id_and_never_the_tasks():
    tasks, view = started()
    for name in ("export.json", "min.json"):
        EXPORTS[name]([*annotated(tasks[:5], view)])
    output(*AUDIT, "--seed", "1", "--job", "other", "--answers", "export.json")
    checked = pcp.load("other").finish().checked
    assert {*map(str, TABLE["id"][checked])} == {task["data"]["id"] for task in tasks[:4]}
    assert "no id names its row" in refusal("audit --job other --answers min.json")


def test_two_experts_who_disagree_are_shown():
    tasks, view = started()
    first, second, _ = annotated(tasks[:3], view)
    EXPORTS["export.json"]([first | {"annotations": first["annotations"] + second["annotations"]}])
    assert "one row has two labels" in refusal("audit --job review --answers export.json")
