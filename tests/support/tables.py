"""One small table, and the command line, for the tests of files."""

import json

import numpy as np
import pandas as pd
from click.testing import CliRunner

import partialcp as pcp
import samples
from partialcp._cli import program
from partialcp.io import read_batches

NAMES = ["café", "NA", "007", "sea lion"]
DATA = samples.exact_rows(0, 80, len(NAMES), grain=64)
LISTS = [[NAMES[label] for label in row] for row in DATA.lists]
EXPECTED = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES)


def frame(spell="|".join, **more):
    columns = {
        "id": [f"{row:04}" for row in range(80)],
        **dict(zip(NAMES, DATA.proba.T, strict=True)),
    }
    return pd.DataFrame(columns | {"candidates": [*map(spell, LISTS)], **more})


def labelled(**more):
    return frame(label=np.array(NAMES)[DATA.labels], **more)


def calibrated(path, **options):
    return pcp.calibrate_chunks(lambda: read_batches(path, **options), 0.5)


def run(command, *more):
    return CliRunner().invoke(program, [*command.split(), *more], catch_exceptions=False)


def output(command, *more):
    done = run(command, *more)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def result(command, *more):
    return json.loads(output(command, *more, "--json"), parse_constant=lambda name: 1 / 0)


def refusal(command, *more, n_notes=0):
    done = run(command, *more)
    assert (done.exit_code, done.stdout) == (2, "")
    *notes, line = done.stderr.splitlines()
    assert [note.split()[0] for note in notes] == ["note:"] * n_notes
    return line
