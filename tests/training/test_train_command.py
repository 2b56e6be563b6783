import numpy as np
import pandas as pd

from blobs import FEATURES, LABELS
from tables import refusal, result


def test_minus_one_is_a_class_only_if_listed(folder):
    pd.DataFrame(FEATURES, columns=[*"abcd"]).assign(candidates=LABELS - 1).to_csv(
        "t.csv", index=False
    )
    command = "train t.csv -o model --model linear --epochs 1 --members 1"
    assert "--classes" in refusal(command)
    assert len(result(f"{command} --classes=-1,0,1,2")["classes"]) == 4


def test_a_model_names_the_classes_of_annotations_and_true_labels(folder):
    names = np.array(["ant", "bee", "cat", "doe"])[LABELS]
    features = pd.DataFrame(FEATURES, columns=[*"abcd"]).rename_axis("id")
    features[::2].to_csv("train.csv")
    features[1::2].to_csv("cal.csv")
    pd.DataFrame({"label": names}).to_csv("answers.csv", index_label="id")
    result("train train.csv --annotations answers.csv -o model --model linear --epochs 1")
    for flag in ("--annotations", "--truth"):
        calibration = result(f"calibrate cal.csv --model model {flag} answers.csv")
        assert calibration["classes"] == sorted(set(names))
