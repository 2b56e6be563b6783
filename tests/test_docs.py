"""The docs' examples run, their links lead somewhere, and public names are documented."""

import doctest
import importlib
import inspect
import re
import runpy
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

import partialcp
import samples
import tables

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def given_rows():
    """The arrays and the files that the examples speak of."""
    rng, names = np.random.default_rng(0), {}
    for prefix, scored, featured in (
        ("", "cal", "features"),
        ("test_", "test", "new"),
        ("train_", None, "train"),
    ):
        proba, mask, labels = samples.simulate(rng, 1000, width=3)
        rows = {"proba": proba, "candidates": mask, "labels": labels, "features": np.log(proba)}
        rows |= {"sites": rng.integers(2, size=1000), "votes": mask * 3}
        names |= {prefix + name: values for name, values in rows.items()}
        classes = np.array(["cat", "dog", "fox"])
        texts = ["|".join(classes[row]) for row in mask]
        for file, columns in ((scored, classes), (featured, ["x", "y", "z"])):
            frame = pd.DataFrame(proba, columns=columns).assign(candidates=texts)
            if file:
                frame.to_csv(f"{file}.csv", index=False)
    return names


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, folder, monkeypatch):
    if page.name == "training.md":
        monkeypatch.setattr("partialcp.torch._learner._MOST_EPOCHS", 10)
    names, variables = {} if page.name in ("README.md", "tutorial.md") else given_rows(), {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            variables |= re.findall(r'^(\w+)="(.*)"$', code, re.MULTILINE)
            code = Template(code.replace("\\\n", " ")).safe_substitute(variables)
            for command in re.findall(r"(?:^|&& )partialcp ([^#\n]*)", code, re.MULTILINE):
                done = tables.run(command)
                assert (done.exit_code, bool(done.stdout)) == (0, True), done.stderr
                assert "warning: " not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]


def test_the_table_of_options_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "option_table.py"))
    assert tool["table"]() in tool["PAGE"].read_text("utf-8")


def test_votes_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "votes.py"))
    found = re.findall(r"([\d.]+) labels a set, which hold ([\d.]+)%", capsys.readouterr().out)
    (largest, _), (size, covered) = np.array(found, float)
    assert size < largest
    assert covered == pytest.approx(90, abs=2)


def public_names():
    """Every public name, and each class's own methods and properties."""
    public = {}
    for part in ["", ".io", ".dask", ".torch", ".sklearn", ".experiments"]:
        module = importlib.import_module(f"partialcp{part}")
        public |= {f"partialcp{part}.{name}": getattr(module, name) for name in module.__all__}
    for name, owner in list(public.items()):
        for member, value in vars(owner).items() if inspect.isclass(owner) else ():
            if member[0] != "_" and (inspect.isroutine(value) or isinstance(value, property)):
                public[f"{name}.{member}"] = getattr(owner, member)
    return public


PUBLIC = public_names()
WITH_EXAMPLES = [name for name, each in PUBLIC.items() if ">>>" in (each.__doc__ or "")]


def test_public_names_have_docstrings():
    for path, each in PUBLIC.items():
        # A dataclass without a docstring gets its signature as one.
        signature = f"{path.rpartition('.')[2]}("
        assert not (each.__doc__ or signature).startswith(signature), path


def test_public_functions_have_examples():
    functions = [name for name, each in PUBLIC.items() if inspect.isfunction(each)]
    are_no_methods = [name for name in functions if name.rpartition(".")[0] not in PUBLIC]
    assert len(are_no_methods) > 20
    assert [name for name in are_no_methods if name not in WITH_EXAMPLES] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstring_examples_run(name, folder):
    names = given_rows() | {"partialcp": partialcp, "np": np, "torch": torch}
    proba, candidates, labels = names["proba"], names["candidates"], names["labels"]
    names["calibration"] = partialcp.calibrate(proba, labels)
    names["gate"] = partialcp.calibrate_gate(proba, labels, error=0.2)
    cal = pd.read_csv("cal.csv").rename_axis("id")
    cal.to_csv("labelled.csv")
    cal.drop(columns="candidates").rename_axis("image").to_parquet("predictions.parquet")
    animals = cal["candidates"].str.split("|").explode().rename("animal")
    animals.rename_axis("image").to_csv("answers.csv")
    Path("data").mkdir()
    lost = {"data": proba, "target": np.eye(3)[labels].T, "partial_target": candidates.T * 1.0}
    scipy.io.savemat("data/lost.mat", lost)

    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
