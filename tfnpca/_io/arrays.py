"""NumPy's `.npy` and `.npz` files, which hold a table or images."""

import math
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._core.rows import check_width, chunk_rows
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.images import check_no_columns
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table


def check_claims(path: Path) -> None:
    """Refuses an `.npz` whose arrays claim more than it holds. NumPy would make room for them."""
    formats = np.lib.format
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as file:
                is_first_version = formats.read_magic(file) == (1, 0)
                read = (
                    formats.read_array_header_1_0
                    if is_first_version
                    else formats.read_array_header_2_0
                )
                shape, _, dtype = read(file)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                claim = f"Its array {member.filename} claims the shape {shape}"
                raise InputError(f"{claim}, and holds only {member.file_size:,} bytes.")


def open_arrays(path: Path, reading: ReadSettings) -> Table | Data:
    try:
        if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
            check_claims(path)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except InputError:
        raise
    except (ValueError, OverflowError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        fault = "This is not a whole NumPy file of numbers."
        raise InputError(f"{fault} Arrays of Python objects are never loaded.") from error
    labels = arrays.pop(reading.label_column or "", None)
    found = [name for name, a in arrays.items() if a.ndim > 1 or len(arrays) == 1]
    found = [name for name in found if len(found) == 1 or name.lower() in ("x", "data", "images")]
    if len(found) != 1:
        raise InputError(f"Cannot tell which array is the data: {listed(list(arrays))}. Name it x.")
    array = arrays.pop(found[0])
    opened = open_array(array, reading if labels is None else replace(reading, label_column=None))
    if arrays:
        opened.notes.append(f"Read the array {found[0]}, and not {listed(list(arrays))}.")
    if labels is None:
        return opened
    if labels.size != (count := array.shape[-1 if reading.transpose else 0]):
        raise InputError(f"There are {labels.size} labels for {count} rows.")
    names = list(map(plain, labels.ravel().tolist()))
    if isinstance(opened, Table):
        return replace(opened, labels=names)
    numbered, classes = number_labels(names)
    return replace(opened, labels=numbered, classes=classes)


def open_array(array: np.ndarray, reading: ReadSettings) -> Table | Data:
    """A table to read, or images."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        found = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"Expected real numbers with 1 to 4 axes, got {found}.")
    typed = array[..., np.newaxis] if array.ndim in (1, 3) else array
    typed = typed.T if reading.transpose and typed.ndim == 2 else typed
    array = typed.view(np.uint8) if typed.dtype.kind == "b" else typed
    size = chunk_rows(array[0].size)

    def chunk(start: int) -> Chunk:
        part, cells = np.asarray(array[start : start + size]), typed[start : start + size]
        shown = cells if reading.categorical else part  # a boolean is True only as a category
        return Chunk(
            np.arange(len(part)) + start + 1,
            part,
            np.zeros(part.shape, bool),
            lambda j: list(map(plain, shown[:, j].tolist())),
            lambda j: pa.array(cells[:, j].astype(cells.dtype.newbyteorder("="))),
        )

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        return map(chunk, range(0, len(array), size))

    if array.ndim == 2:  # turned, its rows would lie scattered over the file, so it is copied
        reading.check_file_width(array.shape[1])
        return Table(unnamed(array.shape[1]), chunks, array=None if reading.transpose else array)
    check_no_columns(reading)
    check_width(array.shape[1:])
    if array.shape[-1] > 4 and array.shape[1] in (1, 3):
        raise InputError(f"Images must be [rows, height, width, channels], got {array.shape}.")
    for rows, images, *_ in chunks(()):
        if not (finite := np.isfinite(images).all(axis=(1, 2, 3))).all():
            raise InputError(f"Image {rows[finite.argmin()]} holds NaN or infinity.")
    return Data(array)
