"""Readers for the paper's data sets. Nothing is downloaded."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from partialcp._atomic import shown
from partialcp._checks import one_of
from partialcp._errors import InputError
from partialcp._inputs.arrays import as_array
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array

_PALM = "https://palm.seu.edu.cn/zhangml/Resources.htm"

#: Each data set's title, and where it is published.
IMAGE_SETS = {
    "mnist": ("MNIST", "http://yann.lecun.com/exdb/mnist/"),
    "kmnist": ("KMNIST", "https://github.com/rois-codh/kmnist"),
    "fashion-mnist": ("FashionMNIST", "https://github.com/zalandoresearch/fashion-mnist"),
}
REAL_SETS = {
    "lost": ("Lost", _PALM),
    "msrcv2": ("MSRCv2", _PALM),
    "birdsong": ("BirdSong", _PALM),
}
DATASETS = IMAGE_SETS | REAL_SETS

_MAT_LAYOUTS = (("data", "target", "partial_target"), ("features", "logitlabels", "p_labels"))


@dataclass(frozen=True)
class Dataset:
    """Rows in the order of their files, where the real sets are grouped: shuffle before splitting.

    Attributes:
        features: One row per sample; images are flattened bytes.
        labels: The true class of each, from 0.
        n_classes: The number of classes, of which some may never be true.
        candidates: The real candidate sets; None for images, whose sets are simulated.
    """

    __module__ = "partialcp.experiments"

    features: Array
    labels: Array
    n_classes: int
    candidates: LabelSets | None = None


def dataset_key(name: str) -> str:
    key = name.lower().replace("_", "-")
    return one_of(
        "fashion-mnist" if key in ("fashion", "fashionmnist") else key, DATASETS, "data set"
    )


def load_dataset(name: str, folder: str | os.PathLike[str], split: str = "train") -> Dataset:
    """Reads a data set from `folder`, or from a subfolder named after it.

    Args:
        name: `mnist`, `kmnist` or `fashion-mnist`, as idx files, gzipped or not; or `lost`,
            `msrcv2` or `birdsong`, as a `.mat` file.
        folder: Where the files are.
        split: `train` or `test`, for images. A real set has only `train`, with all its rows.

    Raises:
        FileNotFoundError: With the address where the data set is published.

    Examples:
        >>> partialcp.experiments.load_dataset("lost", "data").candidates.n_classes
        3
    """
    key = dataset_key(name)
    if key in REAL_SETS:
        one_of(split, ("train",), f"split of {name}")
        return _read_mat(_find(key, Path(folder), f"{REAL_SETS[key][0]}.mat"))
    prefix = "train" if one_of(split, ("train", "test"), "split") == "train" else "t10k"
    images = _read_idx(_find(key, Path(folder), f"{prefix}-images-idx3-ubyte"), 3)
    path = _find(key, Path(folder), f"{prefix}-labels-idx1-ubyte")
    labels = _read_idx(path, 1)
    if len(labels) != len(images) or labels.max(initial=0) > 9:
        raise InputError(
            "these labels are not those of the images; get both again", place=shown(path)
        )
    return Dataset(images.reshape(len(images), -1), labels.astype(np.int64), 10)


def _find(key: str, folder: Path, file_name: str) -> Path:
    title, address = DATASETS[key]
    spellings = [file_name.lower(), file_name.replace("-idx", ".idx")]
    spellings += [f"{name}.gz" for name in spellings]
    places = [folder / key, folder / title, folder / title / "raw", folder / "pll", folder]
    for place in filter(Path.is_dir, places):
        for path in sorted(place.iterdir()):
            if path.name.lower() in spellings and path.is_file():
                return path
    raise FileNotFoundError(
        f"{shown(folder)} has no {file_name}; {title} is published at {address}"
    )


def _read_idx(path: Path, n_dimensions: int) -> Array:
    data = path.read_bytes()
    start = 4 + 4 * n_dimensions
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error):
        data = b""
    if len(data) > start and data[:4] == bytes([0, 0, 8, n_dimensions]):
        shape = np.frombuffer(data, ">u4", n_dimensions, 4).tolist()
        if math.prod(shape) == len(data) - start:
            return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()
    raise InputError("this is not a whole idx file; download it again", place=shown(path))


def _read_mat(path: Path) -> Dataset:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        variables = loadmat(path)
    except (
        MatReadError,
        ValueError,
        OSError,
        IndexError,
        NotImplementedError,
        zlib.error,
    ) as error:
        raise InputError(
            f"this cannot be read ({error}); get it again", place=shown(path)
        ) from None
    names = next((names for names in _MAT_LAYOUTS if variables.keys() >= set(names)), None)
    if names is None:
        wanted = " or ".join(", ".join(names) for names in _MAT_LAYOUTS)
        raise InputError(f"the variables must be {wanted}", place=shown(path))
    features, truth, mask = (as_array(variables[name], name) for name in names)
    if names == _MAT_LAYOUTS[0]:
        truth = truth.T
        mask = mask.T
    if len(truth) != len(features) or truth.shape != mask.shape:
        raise InputError(
            "the features and the two label matrices differ in size", place=shown(path)
        )
    candidates = LabelSets.from_mask(np.ascontiguousarray(mask > 0))
    return Dataset(features.astype(np.float32), truth.argmax(axis=1), mask.shape[1], candidates)
