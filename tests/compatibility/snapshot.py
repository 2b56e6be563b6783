"""What a release offers and computes, as plain data.

`python tests/compatibility/snapshot.py FOLDER` records the installed release. Never record a
folder again: its files are the promise.
"""

import dataclasses
import importlib
import inspect
import itertools
import json
import pickle
import sys
from pathlib import Path

import numpy as np

import partialcp as pcp
from partialcp._cli import program

MODULES = ["", ".io", ".dask", ".torch", ".sklearn", ".experiments"]
RULES = ["max", "mean", "all", "min", "mix", "weighted", "debiased"]
SCORES = ["lac", "aps", "raps", "saps", "margin", "membership", "precomputed"]
NAMES = ["ant", "bee", "cat", "doe", "eel", "fox", "gnu", "hen", "ibis", "jay", "kite"]


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, repr(each.default)] for each in found]


def interface():
    """Each public name, with its parameters if it is called."""
    found = {}
    for part in MODULES:
        module = importlib.import_module(f"partialcp{part}")
        for name in module.__all__:
            value, path = getattr(module, name), f"partialcp{part}.{name}"
            own_init = not inspect.isclass(value) or inspect.isfunction(value.__init__)
            found[path] = parameters(value) if own_init else []
            if dataclasses.is_dataclass(value):
                fields = (each.name for each in dataclasses.fields(value))
                found |= {f"{path}.{field}": [] for field in fields if field[0] != "_"}
            for member in dir(value) if inspect.isclass(value) else ():
                owner = next(base for base in value.__mro__ if member in vars(base))
                # scikit-learn generates the methods that end in `_request`.
                is_public = member[0] != "_" and not member.endswith("_request")
                if is_public and owner.__module__.startswith("partialcp"):
                    attribute = getattr(value, member)
                    called = inspect.isroutine(attribute) and callable(attribute)
                    found[f"{path}.{member}"] = parameters(attribute) if called else []
    return found


def flags():
    """Each command's arguments by position, and its flags by every spelling."""
    found = {}
    for name in program.list_commands(None):
        for place, each in enumerate(program.get_command(None, name).params):
            spellings = [*each.opts, *each.secondary_opts]
            for spelling in spellings if each.param_type_name == "option" else [place]:
                takes = [getattr(each, "is_flag", False), each.multiple, each.nargs]
                found[f"{name} {spelling}"] = [
                    each.required,
                    str(each.to_info_dict()["default"]),
                    *takes,
                ]
    return found


def settings():
    """The keywords of each pinned calibration, by name."""
    found = {}
    for rule, score, logits in itertools.product(RULES, SCORES, [False, True]):
        options = {"rule": rule, "score": score, "logits": logits}
        if rule == "debiased":
            options |= {"grid": [step / 50 for step in range(-50, 200)], "delta": 0.3}
        if not (logits and score == "precomputed"):
            found[f"{rule} {score}{' logits' * logits}"] = options
    for score, logits in itertools.product(["aps", "raps", "saps"], [False, True]):
        found[f"seeded {score}{' logits' * logits}"] = {"score": score, "logits": logits, "seed": 7}
    return found | {
        "delta": {"delta": 0.1, "miss_rate": 0.02},
        "per class": {"per_class": True, "alpha": 0.6},
        "groups": {"groups": "groups"},
        "votes": {"rule": "weighted", "weights": "votes"},
    }


def result(rows, options):
    """The exact thresholds, the status, and the sets of the first rows."""
    arrays = {key: rows[options[key]] for key in ("groups", "weights") if key in options}
    values = rows["logits" if options.get("logits") else "proba"]
    calibration = pcp.calibrate(values, rows["mask"], **{"alpha": 0.3} | options | arrays)
    groups = rows["groups"][:64] if "groups" in options else None
    sets = calibration.predict(values[:64], groups=groups).to_mask()
    thresholds = " ".join(threshold.hex() for threshold in calibration.thresholds.values())
    return f"{calibration.guarantee.status} {thresholds} {np.packbits(sets).tobytes().hex()}"


def _rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(len(NAMES), size=900)
    logits = (2 * rng.standard_normal((900, len(NAMES))) + 5 * np.eye(len(NAMES))[labels]).round(2)
    mask = (rng.random(logits.shape) < 0.08) | np.eye(len(NAMES), dtype=bool)[labels]
    return {
        "logits": logits.astype(np.float32),
        "proba": (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).astype(np.float32),
        "mask": mask,
        "votes": (mask * rng.integers(1, 9, mask.shape)).astype(np.uint8),
        "groups": rng.integers(3, size=900).astype(np.uint8),
    }


def _pickles(rows):
    """Each object, with what it gave."""
    from sklearn.linear_model import LogisticRegression

    from partialcp.sklearn import PartialLabelClassifier

    proba, mask = rows["proba"], rows["mask"]
    calibration = pcp.calibrate(proba, mask, 0.3, classes=NAMES, score="aps", seed=1)
    lists = pcp.LabelSets.from_mask(mask[:9], NAMES).to_lists()
    trained = PartialLabelClassifier("linear", alpha=0.3, classes=NAMES, n_members=1, epochs=5)
    trained.fit(proba[:500], mask[:500]).conformalize(proba[500:], mask[500:])
    fitted = LogisticRegression().fit(proba[:500], proba[:500].argmax(axis=1))
    wrapper = PartialLabelClassifier(fitted, alpha=0.3).conformalize(proba[500:], mask[500:])
    return {
        "calibration": (calibration, calibration.predict(proba, seed=2)[:9].to_lists()),
        "mask": (pcp.LabelSets.from_mask(mask[:9], NAMES), lists),
        "ragged": (pcp.LabelSets.from_lists(lists, classes=NAMES), lists),
        "open-ended": (pcp.LabelSets.from_lists([[0, 4], [2]]), [[0, 4], [2]]),
        "trained": (trained, trained.predict_set(proba[:9]).to_lists()),
        "wrapper": (wrapper, wrapper.predict_set(proba[:9]).to_lists()),
    }


def record(folder):
    rows = _rows()
    np.savez_compressed(folder / "rows.npz", **rows)
    pickles = _pickles(rows)
    for name, (value, _) in pickles.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, 4))
    for name, found in {
        "interface": interface(),
        "flags": flags(),
        "results": {name: result(rows, options) for name, options in settings().items()},
        "pickles": {name: sets for name, (_, sets) in pickles.items()}
        | {"trained proba": pickles["trained"][0].predict_proba(rows["proba"][:2]).tolist()},
    }.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(each)}" for key, each in found.items())
        (folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
