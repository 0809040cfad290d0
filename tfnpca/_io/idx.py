"""The idx files of MNIST and its relatives."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.rows import check_width
from tfnpca._io.dataset import Data


def _read(path: Path, rank: int) -> np.ndarray:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw
        shape = struct.unpack_from(f">{rank}I", raw, 4)
    except (EOFError, zlib.error, gzip.BadGzipFile, struct.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if raw[:4] != bytes([0, 0, 8, rank]) or len(raw) != 4 + 4 * rank + math.prod(shape):
        raise InputError(f"{path} is not a whole idx file of bytes with {rank} axes.")
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * rank).reshape(shape)


def image_files(folder: Path) -> list[Path]:
    """One file for each split, the training split first."""
    found = sorted(path for path in folder.glob("*images[-.]idx3-ubyte*") if path.is_file())
    by_split = {path.name.split("images")[0]: path for path in found}
    return sorted(by_split.values(), key=lambda path: "train" not in path.name)


def read_idx(folder: Path) -> tuple[Data, int | None]:
    """The images of one or two splits and, for two, the size of the training split."""
    paths = image_files(folder)
    if len(paths) > 2 or (len(paths) == 2 and "train" not in paths[0].name):
        raise InputError(f"Cannot tell which idx files in {folder} are to train and to test on.")
    images = [_read(path, 3)[..., np.newaxis] for path in paths]
    check_width(images[0].shape[1:])
    if images[-1].shape[1:] != images[0].shape[1:]:
        raise InputError(f"The images in {paths[-1]} and {paths[0]} differ in size.")
    patterns = (path.name.split("images")[0] + "labels[-.]idx1-ubyte*" for path in paths)
    labels = [_read(path, 1) for pattern in patterns for path in sorted(folder.glob(pattern))[:1]]
    if len(labels) == len(images) and list(map(len, labels)) != list(map(len, images)):
        raise InputError(f"The idx files in {folder} differ in their numbers of images and labels.")
    known = np.concatenate(labels).astype(np.int32) if len(labels) == len(images) else None
    classes = [] if known is None else [str(i) for i in range(known.max() + 1)]
    data = Data(np.concatenate(images), labels=known, classes=classes)
    return data, len(images[0]) if len(images) == 2 else None
