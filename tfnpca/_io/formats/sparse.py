"""Reads Matrix Market files and SciPy's sparse `.npz`. Only the stored values are ever held."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.io import mminfo, mmread
from scipy.sparse import csr_array, issparse, load_npz, sparray

from tfnpca._core.errors import InputError
from tfnpca._core.names import plain, unnamed
from tfnpca._io.dataset import Data, encode_labels
from tfnpca._io.filters import numbers_among
from tfnpca._io.formats.numpy_files import REAL_KINDS, check_declared_sizes, open_array
from tfnpca._io.missing import handle_missing_sparse
from tfnpca._io.selection import select_columns
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table

_MAX_EMPTY_ROWS = 10_000_000  # each takes memory, though the file has no byte for it
_DAMAGE = (ValueError, KeyError, OverflowError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def is_sparse_npz(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def open_sparse_npz(path: Path, settings: ReadSettings) -> Data:
    with _reporting_damage("sparse .npz"):
        check_declared_sizes(path)
        with np.load(path) as arrays:
            _check_shape(tuple(arrays["shape"].tolist()), arrays["data"].size, settings)
        matrix = load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()  # SciPy would follow an index that is out of range
    return _read_sparse(matrix, settings)


def open_matrix_market(path: Path, settings: ReadSettings) -> Table | Data:
    with _reporting_damage("Matrix Market"):
        rows, columns, entry_count = mminfo(path)[:3]
        _check_shape((rows, columns), entry_count, settings)
        size = path.stat().st_size
        if not 0 <= entry_count <= size:
            raise InputError(f"It claims {entry_count:,} values, and holds only {size:,} bytes.")
        matrix = mmread(path)
    return _read_sparse(matrix, settings) if issparse(matrix) else open_array(matrix, settings)


@contextmanager
def _reporting_damage(format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"This is not a whole {format_name} file ({error}).") from error


def _check_shape(shape: tuple[int, ...], entry_count: int, settings: ReadSettings) -> None:
    """Refuses a shape that is too large, before anything is made of that size."""
    if settings.transpose:
        shape = shape[::-1]
    settings.check_file_width(shape[-1])
    if shape[0] - entry_count > _MAX_EMPTY_ROWS:
        raise InputError(
            f"It claims {shape[0]:,} rows, and stores {entry_count:,} values. "
            f"The limit is {_MAX_EMPTY_ROWS:,} rows with none."
        )


def _read_sparse(stored: sparray, settings: ReadSettings) -> Data:
    if stored.dtype.kind not in REAL_KINDS or stored.ndim != 2 or not min(stored.shape):
        raise InputError(
            f"Expected a matrix of real numbers, got {stored.dtype} of shape {stored.shape}."
        )
    matrix = _as_csr(stored, settings)
    table = Table(unnamed(matrix.shape[1]))
    selection = select_columns(table, settings)
    if selection.categorical:
        raise InputError("A sparse matrix holds only numbers. Leave out --categorical.")
    names = table.names_of(selection.columns)
    features = matrix if names == table.names else matrix[:, selection.columns]
    values, keep, imputed = handle_missing_sparse(features, names, settings, table.notes)

    def text(column: int) -> list[str]:
        cells = [plain(value) for value in matrix[:, [column]].toarray().ravel().tolist()]
        return cells if keep is None else list(compress(cells, keep))

    labels = None
    classes: list[str] = []
    if selection.label is not None:
        labels, classes = encode_labels(text(selection.label))
    return Data(
        values,
        list(selection.model_names or names),
        labels,
        classes,
        carried={table.names[column]: text(column) for column in selection.carried},
        row_numbers=None if keep is None else np.flatnonzero(keep) + 1,
        notes=table.notes,
        imputed=imputed,
    )


def _as_csr(stored: sparray, settings: ReadSettings) -> csr_array:
    """With `--transpose` and `--na-values` applied."""
    matrix = csr_array(stored.T if settings.transpose else stored)
    if matrix.dtype.kind == "b":
        matrix = matrix.astype(np.uint8)
    matrix.sum_duplicates()
    if na_numbers := numbers_among(settings.na_values or ()):
        matrix.data = np.where(np.isin(matrix.data, na_numbers), np.nan, matrix.data)
    return matrix
