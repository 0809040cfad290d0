"""Matrix Market and SciPy's sparse `.npz`. Only the stored values are ever held."""

import zipfile
import zlib
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import mminfo, mmread
from scipy.sparse import csr_array, issparse, load_npz

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain, unnamed
from tfnpca._io.arrays import check_claims, open_array
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.matrix import NO_WHOLE_ROW, missing_cell
from tfnpca._io.missing import numbers_among
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table, choose

_MAX_EMPTY_ROWS = 10_000_000  # each takes memory, though the file has no byte for it
_DAMAGE = (ValueError, KeyError, OverflowError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def is_sparse_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def _check_shape(shape: tuple[int, ...], stored: int, reading: ReadSettings) -> None:
    """Before anything is made of that size."""
    rows, columns = (shape[-1], shape[0]) if reading.transpose else (shape[0], shape[-1])
    reading.check_file_width(columns)
    if rows - stored > _MAX_EMPTY_ROWS:
        raise InputError(
            f"It claims {rows:,} rows, and stores {stored:,} values. "
            f"The limit is {_MAX_EMPTY_ROWS:,} rows with none."
        )


def _load(path: Path, reading: ReadSettings) -> Any:
    if path.suffix.lower() == ".npz":
        check_claims(path)
        with np.load(path) as arrays:
            _check_shape(tuple(arrays["shape"].tolist()), arrays["data"].size, reading)
        matrix = load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()  # SciPy would follow an index that is out of range
        return matrix
    rows, columns, stored, *_ = mminfo(path)
    _check_shape((rows, columns), stored, reading)
    size = path.stat().st_size
    if not 0 <= stored <= size:
        raise InputError(f"It claims {stored:,} values, and holds only {size:,} bytes.")
    return mmread(path)


def open_sparse(path: Path, reading: ReadSettings) -> Table | Data:
    try:
        matrix = _load(path, reading)
    except InputError:
        raise
    except _DAMAGE as error:
        kind = "sparse .npz" if path.suffix.lower() == ".npz" else "Matrix Market"
        raise InputError(f"This is not a whole {kind} file ({error}).") from error
    if not issparse(matrix):
        return open_array(matrix, reading)
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not min(matrix.shape):
        found = f"{matrix.dtype} of shape {matrix.shape}"
        raise InputError(f"Expected a matrix of real numbers, got {found}.")
    sheet = Table(unnamed(matrix.shape[0 if reading.transpose else 1]))
    choice = choose(sheet, reading)
    if choice.categorical:
        raise InputError("A sparse matrix holds only numbers. Leave out --categorical.")
    matrix = csr_array(matrix.T if reading.transpose else matrix)
    matrix = matrix.astype(np.uint8) if matrix.dtype.kind == "b" else matrix
    matrix.sum_duplicates()
    if marks := numbers_among(reading.na_values or ()):
        matrix.data = np.where(np.isin(matrix.data, marks), np.nan, matrix.data)
    names = [sheet.names[j] for j in choice.columns]
    values = matrix if names == sheet.names else matrix[:, choice.columns]
    filled = None
    if reading.missing == "mean":
        filled = csr_array((np.isnan(values.data), values.indices, values.indptr), values.shape)
    values, whole = _handle_gaps(values, names, reading, sheet.notes)

    def text(j: int) -> list[str]:
        return list(compress(map(plain, matrix[:, [j]].toarray().ravel().tolist()), whole))

    labels, classes = (None, []) if choice.label is None else number_labels(text(choice.label))
    carried = {sheet.names[j]: text(j) for j in choice.carried}
    rows = None if whole.all() else np.flatnonzero(whole) + 1
    columns = list(choice.wanted or names)
    return Data(values, columns, labels, classes, carried, rows, sheet.notes, imputed=filled)


def _handle_gaps(
    values: csr_array, names: list[str], reading: ReadSettings, notes: list[str]
) -> tuple[csr_array, np.ndarray]:
    """A stored NaN is a missing cell, and what is not stored is zero. Also gives the rows left."""
    odd, whole = np.flatnonzero(~np.isfinite(values.data)), np.ones(values.shape[0], bool)
    if not len(odd):
        return values, whole
    rows, columns = np.searchsorted(values.indptr, odd, "right"), values.indices[odd]  # from 1
    if (infinite := np.isinf(values.data[odd])).any():
        i = infinite.argmax()
        raise InputError(f"Row {rows[i]}, column {names[columns[i]]}: the cell is not finite.")
    if reading.missing == "error":
        raise missing_cell(rows[0], names[columns[0]], len(odd))
    if reading.missing == "impute":
        notes.append(f"Left {len(odd):,} missing cells for the model to fill in.")
    elif reading.missing == "mean":
        values.data[odd] = 0
        counts = len(whole) - np.bincount(columns, minlength=len(names))
        means = reading.means or values.sum(axis=0, dtype=float) / np.maximum(counts, 1)
        values.data[odd] = np.asarray(means)[columns]
        notes.append(f"Filled {len(odd):,} missing cells with their columns' means.")
    else:
        whole[(gaps := np.unique(rows)) - 1] = False
        if not whole.any():
            emptiest = names[np.bincount(columns).argmax()]
            raise InputError(f"{NO_WHOLE_ROW} Column {emptiest} lacks the most.")
        notes.append(f"Dropped {len(gaps):,} rows with missing cells: {listed(gaps)}.")
        values = values[np.flatnonzero(whole)]
    return values, whole
