"""Reads and writes NumPy's `.npy` and `.npz` files, which hold a table or images."""

import math
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import check_width, chunk_rows
from tfnpca._io.dataset import Data, encode_labels
from tfnpca._io.formats.images import refuse_table_flags
from tfnpca._io.output import Output
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

REAL_KINDS = "biuf"  # of dtypes: booleans, integers and floats
_DATA_NAMES = ("x", "data", "images")  # of the array to read, among several
_MAX_CHANNELS = 4  # with more in the last axis, the channels probably come first


def open_numpy(path: Path, settings: ReadSettings) -> Table | Data:
    """In an `.npz` file, `--label-column` may name an array of its own."""
    arrays = _load_arrays(path)
    labels = arrays.pop(settings.label_column or "", None)
    if labels is not None:
        settings = replace(settings, label_column=None)
    name = _name_of_data(arrays)
    array = arrays.pop(name)
    content = open_array(array, settings)
    if arrays:
        content.notes.append(f"Read the array {name}, and not {listed(list(arrays))}.")
    if labels is None:
        return content

    row_count = array.shape[-1] if settings.transpose else array.shape[0]
    if labels.size != row_count:
        raise InputError(f"There are {labels.size} labels for {row_count} rows.")
    label_texts = [plain(label) for label in labels.ravel().tolist()]
    if isinstance(content, Table):
        return replace(content, labels=label_texts)
    indices, classes = encode_labels(label_texts)
    return replace(content, labels=indices, classes=classes)


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
            check_declared_sizes(path)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except InputError:
        raise
    except (ValueError, OverflowError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            "This is not a whole NumPy file of numbers. Arrays of Python objects are never loaded."
        ) from error


def check_declared_sizes(path: Path) -> None:
    """Refuses an `.npz` whose arrays claim more than it holds. NumPy would make room for them."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as file:
                shape, dtype = _read_header(file)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                raise InputError(
                    f"Its array {member.filename} claims the shape {shape}, "
                    f"and holds only {member.file_size:,} bytes."
                )


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _name_of_data(arrays: dict[str, np.ndarray]) -> str:
    """That of the only array, or the only matrix, or the only matrix with a usual name."""
    names = list(arrays)
    if len(names) > 1:
        names = [name for name in names if arrays[name].ndim > 1]
    if len(names) > 1:
        names = [name for name in names if name.lower() in _DATA_NAMES]
    if len(names) != 1:
        raise InputError(f"Cannot tell which array is the data: {listed(list(arrays))}. Name it x.")
    return names[0]


def open_array(array: np.ndarray, settings: ReadSettings) -> Table | Data:
    """A table if it has one or two axes, and images if it has three or four."""
    if array.dtype.kind not in REAL_KINDS or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(
            f"Expected real numbers with 1 to 4 axes, got {array.dtype} of shape {array.shape}."
        )
    if array.ndim in (1, 3):  # one column, or one channel
        array = array[..., np.newaxis]
    if array.ndim == 4:
        return _as_images(_as_numbers(array), settings)
    return _as_table(array.T if settings.transpose else array, settings)


def _as_numbers(array: np.ndarray) -> np.ndarray:
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def _as_table(array: np.ndarray, settings: ReadSettings) -> Table:
    row_count, width = array.shape
    settings.check_file_width(width)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        size = chunk_rows(width)
        for start in range(0, row_count, size):
            yield _as_chunk(np.asarray(array[start : start + size]), start + 1, settings)

    # Transposed, the rows lie scattered over the file, so they are better copied.
    in_place = None if settings.transpose else _as_numbers(array)
    return Table(unnamed(width), chunks, array=in_place)


def _as_chunk(cells: np.ndarray, first_row: int, settings: ReadSettings) -> Chunk:
    values = _as_numbers(cells)
    spelled = cells if settings.categorical else values  # a boolean is "True" only as a category

    def text(column: int) -> list[str]:
        return [plain(cell) for cell in spelled[:, column].tolist()]

    def stored(column: int) -> pa.Array:
        return pa.array(cells[:, column].astype(cells.dtype.newbyteorder("=")))

    row_numbers = first_row + np.arange(len(cells))
    return Chunk(row_numbers, values, np.zeros(values.shape, bool), text, stored)


def _as_images(images: np.ndarray, settings: ReadSettings) -> Data:
    refuse_table_flags(settings)
    check_width(images.shape[1:])
    if images.shape[-1] > _MAX_CHANNELS and images.shape[1] in (1, 3):
        raise InputError(f"Images must be [rows, height, width, channels], got {images.shape}.")
    size = chunk_rows(images[0].size)
    for start in range(0, len(images), size):
        is_finite = np.isfinite(images[start : start + size]).all(axis=(1, 2, 3))
        if not is_finite.all():
            raise InputError(f"Image {start + is_finite.argmin() + 1} holds NaN or infinity.")
    return Data(images)


def write_npy(path: Path, output: Output) -> None:
    array = output.array()
    with path.open("wb") as file:
        np.save(file, array)


def write_npz(path: Path, output: Output) -> None:
    arrays = output.named_arrays()
    with zipfile.ZipFile(path, "w") as archive:  # `np.savez` takes no array named `file`
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
