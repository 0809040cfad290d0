"""Finds a data set by name or path, and splits it."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from tfnpca._core import deferred
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, spool
from tfnpca._io.dataset import TEST_SHARE, Data, Dataset, seeded_split, split_at
from tfnpca._io.files import read_data
from tfnpca._io.idx import image_files, read_idx
from tfnpca._io.settings import ReadSettings

SYSTEM_FOLDERS = {"fashion_mnist": Path("/usr/share/datasets/fashion-mnist")}
_CLOTHES = "T-shirt,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Boot"
_SPIRAL_ROWS = 10_000, 2_000


def two_spirals(count: int, seed: int = 0) -> Data:
    """Two arms of one turn each, after Figure 2 of Li and Hooi (2022)."""
    rng = np.random.default_rng(seed)
    along, across, up = rng.random((3, count))
    angle = 2 * np.pi * np.sqrt(along)
    arm = np.arange(count, dtype=np.int32) % 2
    points = np.stack([across / 2 - angle * np.cos(angle), up / 2 + angle * np.sin(angle)], 1) / 2
    values = points * (1 - 2 * arm[:, None]) + rng.normal(0, 0.1, (count, 2))
    return Data(values, ["x", "y"], arm, ["first arm", "second arm"])


def _find(name: str, folder: Path | None) -> tuple[Data, int | None]:
    if name == "digits":
        digits = load_digits()
        labels = digits.target.astype(np.int32)
        return Data(digits.data, list(digits.feature_names), labels, list("0123456789")), None
    if name == "two_spirals":
        return two_spirals(sum(_SPIRAL_ROWS)), _SPIRAL_ROWS[0]
    if folder is not None and not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    place = folder or SYSTEM_FOLDERS.get(name)
    if place is not None and image_files(place):
        data, training_rows = read_idx(place)
        named = name == "fashion_mnist" and len(data.classes) == 10
        return replace(data, classes=_CLOTHES.split(",")) if named else data, training_rows
    if folder is not None and not (folder / re.split("[:@]", name)[0]).is_dir():
        idx = "idx files, such as train-images-idx3-ubyte.gz"
        raise InputError(f"{folder} holds neither {idx}, nor a prepared TFDS folder named {name}.")
    return deferred.tfds_source.read_tfds(name, folder)


def _halved(images: np.ndarray) -> np.ndarray:
    """Means of 2×2 pixels, as whole grey levels."""
    h, w, channels = images.shape[1] // 2, images.shape[2] // 2, images.shape[3]
    parts = Rows.of(images).chunks()
    blocks = (x[:, : 2 * h, : 2 * w].reshape(-1, h, 2, w, 2, channels) for x in parts)
    return spool(np.rint(x.mean(axis=(2, 4))).astype(images.dtype) for x in blocks)


def _dataset(
    name: str, data: Data, training_rows: int | None, source: dict[str, Any], share: float
) -> Dataset:
    if training_rows is None:
        train, test = seeded_split(data.values, share)
    else:
        train, test = split_at(data.values, training_rows)
    split = {
        "kind": "given" if training_rows else "held_out",
        "train": len(train),
        "test": len(test),
    }
    source |= {"test_share": share, "split": split, "test_fingerprint": test.fingerprint}
    if data.values.ndim == 4:
        source["range"] = [float(data.values.min()), float(data.values.max())]
    return Dataset(name, data, train, test, source)


def open_named(
    name: str, folder: Path | None = None, *, share: float = TEST_SHARE, halve: bool = False
) -> Dataset:
    """A named data set. `share` of it becomes the test split, if it comes without one."""
    data, training_rows = _find(name, folder)
    if halve:
        if data.values.ndim != 4 or data.values.dtype.kind != "u":
            raise InputError(f"Only images can be halved, and {name} is a table.")
        data = replace(data, values=_halved(data.values))
    source = {"dataset": name, "halve": halve}
    return _dataset(name, data, training_rows, source, share)


def split_file(path: Path, data: Data, reading: ReadSettings, share: float) -> Dataset:
    """The `data` that `reading` found at `path`, with `share` of it as the test split."""
    source: dict[str, Any] = {"reading": asdict(reading)}
    if unused := {one.name: one.role.value for one in data.profiles if not one.is_used}:
        source["roles"] = unused
    return _dataset(path.resolve().stem, data, None, source, share)


def open_file(path: Path, reading: ReadSettings, *, share: float = TEST_SHARE) -> Dataset:
    return split_file(path, read_data(path, reading), reading, share)


def open_source(source: dict[str, Any], path: Path | None, folder: Path | None) -> Dataset:
    """The data that a manifest describes. `path` or `folder` says where it is."""
    share = source["test_share"]
    if path is not None:
        return open_file(path, ReadSettings(**source.get("reading", {})), share=share)
    return open_named(source["dataset"], folder, share=share, halve=source["halve"])
