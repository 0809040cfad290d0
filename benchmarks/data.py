"""Loads the data that a command line names, and splits it as every suite does."""

import argparse
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn import datasets

from tfnpca._cli.flags.values import name_list
from tfnpca._io.files import read_data
from tfnpca._io.idx import read_idx
from tfnpca._io.settings import ReadSettings

_MAX_CLASSES = 30  # a label with more values is a quantity


@dataclass(frozen=True)
class TrainTest:
    """Rows to fit on and rows to test on, with the labels of each."""

    train: np.ndarray
    test: np.ndarray
    train_labels: np.ndarray
    test_labels: np.ndarray

    @property
    def has_classes(self) -> bool:
        return self.train_labels.dtype.kind != "f"


@dataclass(frozen=True)
class LabelledData:
    """A table or a set of images.

    Attributes:
        name: For the printed results.
        x: `[rows, columns]`, or `[rows, height, width, channels]`.
        labels: `[rows]`, integers for classes and floats for a quantity. No method is fitted on
            them: they only score its components.
    """

    name: str
    x: np.ndarray
    labels: np.ndarray

    def split(self, seed: int, *, standardise: bool = True) -> TrainTest:
        """Holds out a random quarter of the rows.

        Standardising is by the training rows, and drops the columns that are constant in them.
        """
        x = self.x
        order = np.random.default_rng(seed).permutation(len(x))
        test, train = np.split(order, [len(x) // 4])
        if standardise:
            x = x[:, x[train].std(axis=0) > 0]
            x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
        return TrainTest(x[train], x[test], self.labels[train], self.labels[test])


def load_table(source: str) -> LabelledData:
    """From a name in scikit-learn, or from a file's path and the flags to read it with."""
    if source == "swiss_roll":
        x, position = datasets.make_swiss_roll(2000, noise=0.05, random_state=0)
        return LabelledData(source, x, position)
    if hasattr(datasets, f"load_{source}"):
        x, labels = getattr(datasets, f"load_{source}")(return_X_y=True)
        return LabelledData(source, x, labels)

    parser = argparse.ArgumentParser(prog="TABLE")
    parser.add_argument("path", type=Path)
    parser.add_argument("--label-column", default="-1")
    parser.add_argument("--drop-columns", type=name_list, default=())
    args = parser.parse_args(shlex.split(source))
    settings = ReadSettings(
        label_column=args.label_column, drop_columns=args.drop_columns, missing="drop"
    )
    data = read_data(args.path, settings)
    assert data.labels is not None
    labels = data.labels
    if len(data.classes) > _MAX_CLASSES:
        labels = np.array(data.classes, float)[labels]
    return LabelledData(stem(args.path), np.array(data.values), labels)


def load_images(folder: Path, count: int) -> LabelledData:
    """The last `count` images in a folder of idx files. Its test images come last."""
    data, _ = read_idx(folder)
    assert data.labels is not None
    return LabelledData(stem(folder), data.values[-count:].astype(np.float32), data.labels[-count:])


def stem(path: Path) -> str:
    """The name without any suffix, such as `.csv.gz`."""
    return path.name.split(".")[0]


def flat(x: np.ndarray) -> np.ndarray:
    """`[rows, values]`."""
    return x.reshape(len(x), -1)
