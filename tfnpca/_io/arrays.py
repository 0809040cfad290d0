"""NumPy's `.npy` and `.npz` files, which hold a table or images."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.images import check_no_columns
from tfnpca._io.table import Chunk, Reading, Sheet, listed, plain, read_sheet, unnamed
from tfnpca._rows import check_width, chunk_rows


def read_arrays(path: Path, reading: Reading) -> Data:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        fault = "This is not a whole NumPy file of numbers."
        raise InputError(f"{fault} Arrays of Python objects are never loaded.") from error
    labels = arrays.pop(reading.label_column or "", None)
    found = [name for name, a in arrays.items() if a.ndim > 1 or len(arrays) == 1]
    found = [name for name in found if len(found) == 1 or name.lower() in ("x", "data", "images")]
    if len(found) != 1:
        raise InputError(f"Cannot tell which array is the data: {listed(list(arrays))}. Name it x.")
    array = arrays.pop(found[0])
    data = _read_array(array, reading if labels is None else replace(reading, label_column=None))
    if arrays:
        data.notes.append(f"Read the array {found[0]}, and not {listed(list(arrays))}.")
    if labels is None:
        return data
    if labels.size != len(array):
        raise InputError(f"There are {labels.size} labels for {len(array)} rows.")
    labels = labels.ravel() if data.row_numbers is None else labels.ravel()[data.row_numbers - 1]
    numbered, classes = number_labels(list(map(plain, labels.tolist())))
    return replace(data, labels=numbered, classes=classes)


def _read_array(array: np.ndarray, reading: Reading) -> Data:
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        found = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"Expected real numbers with 1 to 4 axes, got {found}.")
    array = array.view(np.uint8) if array.dtype.kind == "b" else array
    array = array[..., np.newaxis] if array.ndim in (1, 3) else array
    size = chunk_rows(array[0].size)

    def chunk(start: int) -> Chunk:
        part = np.asarray(array[start : start + size])
        rows, no_text = np.arange(len(part)) + start + 1, np.zeros(part.shape, bool)
        return Chunk(rows, part, no_text, lambda j: list(map(plain, part[:, j].tolist())))

    chunks = map(chunk, range(0, len(array), size))
    if array.ndim == 2:
        return read_sheet(Sheet(unnamed(array.shape[1]), chunks, [], False, array), reading)
    check_no_columns(reading)
    check_width(array.shape[1:])
    if array.shape[-1] > 4 and array.shape[1] in (1, 3):
        raise InputError(f"Images must be [rows, height, width, channels], got {array.shape}.")
    for rows, images, *_ in chunks:
        if not (finite := np.isfinite(images).all(axis=(1, 2, 3))).all():
            raise InputError(f"Image {rows[finite.argmin()]} holds NaN or infinity.")
    return Data(array)
