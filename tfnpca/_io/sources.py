"""Finds a data set by its name or its path, and splits it into training and test rows."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from tfnpca._core import deferred
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, spool
from tfnpca._io.dataset import TEST_SHARE, Data, Dataset, seeded_split, split_at
from tfnpca._io.files import read_data
from tfnpca._io.idx import image_files, read_idx
from tfnpca._io.settings import ReadSettings
from tfnpca._saving.manifest import Source

# Where Debian's packages put a data set's idx files.
SYSTEM_FOLDERS = {"fashion_mnist": Path("/usr/share/datasets/fashion-mnist")}
_FASHION_CLASSES = "T-shirt Trouser Pullover Dress Coat Sandal Shirt Sneaker Bag Boot"


@dataclass(frozen=True)
class _SpiralSettings:
    training_rows: int = 10_000
    test_rows: int = 2_000
    noise: float = 0.1  # the standard deviation of the Gaussian noise on each coordinate


_SPIRALS = _SpiralSettings()


def open_file(path: Path, settings: ReadSettings, *, share: float = TEST_SHARE) -> Dataset:
    """A user's file or folder, with `share` of its rows as the test split."""
    return split_file(path, read_data(path, settings), settings, share)


def split_file(path: Path, data: Data, settings: ReadSettings, share: float) -> Dataset:
    """The `data` that was read from `path` with `settings`, with `share` as the test split."""
    source: Source = {"reading": asdict(settings)}
    unused = [profile for profile in data.profiles if not profile.is_used]
    if unused:
        source["roles"] = {profile.name: profile.role.value for profile in unused}
    return _split(path.resolve().stem, data, None, source, share)


def open_named(
    name: str, folder: Path | None = None, *, share: float = TEST_SHARE, halve: bool = False
) -> Dataset:
    """A named data set.

    Args:
        name: "digits", "two_spirals", or the name of a data set of images in TFDS.
        folder: Where its idx files or its prepared TFDS folder are, if not in the usual place.
        share: How much of it becomes the test split, if it comes without one.
        halve: Whether to halve the images' height and width.
    """
    data, training_rows = _read_named(name, folder)
    if halve:
        if data.values.ndim != 4 or data.values.dtype.kind != "u":
            raise InputError(f"Only images can be halved, and {name} is a table.")
        data = replace(data, values=spool(map(_halved, Rows.of(data.values).chunks())))
    return _split(name, data, training_rows, {"dataset": name, "halve": halve}, share)


def open_source(source: Source, path: Path | None, folder: Path | None) -> Dataset:
    """The data that a manifest describes. `path` or `folder` says where it is."""
    share = source["test_share"]
    if path is not None:
        return open_file(path, ReadSettings(**source.get("reading", {})), share=share)
    return open_named(source["dataset"], folder, share=share, halve=source["halve"])


def two_spirals(count: int, seed: int = 0) -> Data:
    """Two arms of one turn each, after Figure 2 of Li and Hooi (2022)."""
    rng = np.random.default_rng(seed)
    position, x_offset, y_offset = rng.random((3, count))
    angle = 2 * np.pi * np.sqrt(position)
    x = x_offset / 2 - angle * np.cos(angle)
    y = y_offset / 2 + angle * np.sin(angle)
    points = np.stack([x, y], axis=1) / 2
    arm = np.arange(count, dtype=np.int32) % 2
    signs = 1 - 2 * arm[:, np.newaxis]  # the second arm is the first, turned by half a turn
    values = points * signs + rng.normal(0, _SPIRALS.noise, (count, 2))
    return Data(values, ["x", "y"], arm, ["first arm", "second arm"])


def _read_named(name: str, folder: Path | None) -> tuple[Data, int | None]:
    """The rows and, if the data set has a split of its own, how many are for training."""
    if name == "digits":
        digits = load_digits()
        labels = digits.target.astype(np.int32)
        return Data(digits.data, list(digits.feature_names), labels, list("0123456789")), None
    if name == "two_spirals":
        return two_spirals(_SPIRALS.training_rows + _SPIRALS.test_rows), _SPIRALS.training_rows

    if folder is not None and not folder.is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    idx_folder = folder or SYSTEM_FOLDERS.get(name)
    if idx_folder is not None and image_files(idx_folder):
        data, training_rows = read_idx(idx_folder)
        class_names = _FASHION_CLASSES.split()
        if name == "fashion_mnist" and len(data.classes) == len(class_names):
            data = replace(data, classes=class_names)
        return data, training_rows

    without_version = re.split("[:@]", name)[0]
    if folder is not None and not (folder / without_version).is_dir():
        raise InputError(
            f"{folder} holds neither idx files, such as train-images-idx3-ubyte.gz, "
            f"nor a prepared TFDS folder named {name}."
        )
    return deferred.tfds_source.read_tfds(name, folder)


def _halved(images: np.ndarray) -> np.ndarray:
    """Means of 2×2 pixels, as whole grey levels. An odd last row or column is dropped."""
    count, height, width, channels = images.shape
    cropped = images[:, : height - height % 2, : width - width % 2]
    squares = cropped.reshape(count, height // 2, 2, width // 2, 2, channels)
    return np.rint(squares.mean(axis=(2, 4))).astype(images.dtype)


def _split(
    name: str, data: Data, training_rows: int | None, source: Source, share: float
) -> Dataset:
    """Splits after `training_rows` or, if that is None, at random. It completes `source`."""
    if training_rows is None:
        train, test = seeded_split(data.values, share)
    else:
        train, test = split_at(data.values, training_rows)
    kind = "given" if training_rows else "held_out"
    source["test_share"] = share
    source["split"] = {"kind": kind, "train": len(train), "test": len(test)}
    source["test_fingerprint"] = test.fingerprint
    if data.values.ndim == 4:
        source["range"] = [float(data.values.min()), float(data.values.max())]
    return Dataset(name, data, train, test, source)
