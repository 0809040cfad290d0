"""Reads the idx files in which MNIST and its relatives are published."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.rows import check_width
from tfnpca._io.dataset import Data

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 8  # the format's code for that dtype


def image_files(folder: Path) -> list[Path]:
    """One file for each split, the training split first."""
    paths = sorted(path for path in folder.glob("*images[-.]idx3-ubyte*") if path.is_file())
    by_split = {_split_prefix(path): path for path in paths}
    return sorted(by_split.values(), key=lambda path: "train" not in path.name)


def read_idx(folder: Path) -> tuple[Data, int | None]:
    """The images of one or two splits and, for two, the size of the training split."""
    paths = image_files(folder)
    if len(paths) > 2 or (len(paths) == 2 and "train" not in paths[0].name):
        raise InputError(f"Cannot tell which idx files in {folder} are to train and to test on.")
    splits = [_read_array(path, rank=3)[..., np.newaxis] for path in paths]
    check_width(splits[0].shape[1:])
    if splits[-1].shape[1:] != splits[0].shape[1:]:
        raise InputError(f"The images in {paths[-1]} and {paths[0]} differ in size.")

    labels = _read_labels(folder, paths, [len(images) for images in splits])
    classes = [] if labels is None else [str(label) for label in range(labels.max() + 1)]
    training_rows = len(splits[0]) if len(splits) == 2 else None
    return Data(np.concatenate(splits), labels=labels, classes=classes), training_rows


def _split_prefix(path: Path) -> str:
    """Such as `train-` or `t10k-`."""
    return path.name.partition("images")[0]


def _read_labels(folder: Path, image_paths: list[Path], sizes: list[int]) -> np.ndarray | None:
    """The labels of all the splits, or None unless each split has a file of them."""
    splits = []
    for image_path in image_paths:
        paths = sorted(folder.glob(f"{_split_prefix(image_path)}labels[-.]idx1-ubyte*"))
        if not paths:
            return None
        splits.append(_read_array(paths[0], rank=1))
    if [len(labels) for labels in splits] != sizes:
        raise InputError(f"The idx files in {folder} differ in their numbers of images and labels.")
    return np.concatenate(splits).astype(np.int32)


def _read_array(path: Path, rank: int) -> np.ndarray:
    """The file has four bytes for its dtype and rank, then its shape, and then its values."""
    magic = bytes([0, 0, _UNSIGNED_BYTES, rank])
    shape_format = struct.Struct(f">{rank}I")
    try:
        content = path.read_bytes()
        if content.startswith(_GZIP_MAGIC):
            content = gzip.decompress(content)
        shape = shape_format.unpack_from(content, len(magic))
    except (EOFError, zlib.error, gzip.BadGzipFile, struct.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    header_size = len(magic) + shape_format.size
    if not content.startswith(magic) or len(content) != header_size + math.prod(shape):
        raise InputError(f"{path} is not a whole idx file of bytes with {rank} axes.")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)
