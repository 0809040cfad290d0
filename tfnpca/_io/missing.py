"""Does what `--missing` asks: refuses missing values, drops their rows, or imputes them.

A dense matrix and a sparse one have a function each, and share their messages.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import chunk_rows, spool
from tfnpca._io.scan import Scan
from tfnpca._io.settings import ReadSettings

# The size of the slices decides how a mean is rounded, and saved fingerprints depend on that.
_MAX_SLICE_ROWS = 4096


class Handled(NamedTuple):
    """Features whose missing values have been dealt with.

    Attributes:
        values: `[rows, features]`. NaN is left only for `--missing=impute`.
        keep: If rows were dropped, a mask of those that were not.
        imputed: If means were imputed, a mask of their cells.
    """

    values: np.ndarray | csr_array
    keep: np.ndarray | None = None
    imputed: np.ndarray | csr_array | None = None


def handle_missing(
    matrix: np.ndarray, scan: Scan, features: list[int], settings: ReadSettings, notes: list[str]
) -> Handled:
    """For the columns `features` of a dense matrix."""
    values = _take_columns(matrix, features)
    observed = scan.value_counts[features]
    missing_count = len(values) * len(features) - int(observed.sum())
    if not missing_count:
        return Handled(values)

    if settings.missing == "impute":
        notes.append(_left_note(missing_count))
        _note_nearly_empty_rows(values, scan.row_numbers(), notes)
        return Handled(values)

    incomplete = [column for column in features if scan.value_counts[column] < len(values)]
    incomplete_categorical = [column for column in incomplete if column in scan.encoders]
    if settings.missing == "mean":
        if incomplete_categorical:
            raise _no_mean_error(matrix, scan, incomplete_categorical[0])
        notes.append(_means_note(missing_count))
        return _with_means(values, observed, settings)

    names = [scan.names[column] for column in features]
    keep = np.concatenate([~np.isnan(rows).any(axis=1) for rows in _slices(values)])
    incomplete_rows = scan.row_numbers()[~keep]
    if settings.missing == "error":
        name = names[np.isnan(values[keep.argmin()]).argmax()]
        has_means = not incomplete_categorical
        raise _missing_error(incomplete_rows[0], name, missing_count, has_means=has_means)
    if not keep.any():
        raise _no_complete_row_error(names[observed.argmin()])
    notes.append(_dropped_note(incomplete_rows))
    return Handled(spool(rows[~np.isnan(rows).any(axis=1)] for rows in _slices(values)), keep)


def handle_missing_sparse(
    values: csr_array, names: list[str], settings: ReadSettings, notes: list[str]
) -> Handled:
    """For a sparse matrix, which it may change. A stored NaN is missing, and no entry is zero."""
    imputed = None
    if settings.missing == "mean":
        imputed = csr_array((np.isnan(values.data), values.indices, values.indptr), values.shape)
    entries = np.flatnonzero(~np.isfinite(values.data))
    if not len(entries):
        return Handled(values, imputed=imputed)

    row_numbers = np.searchsorted(values.indptr, entries, "right")  # from 1
    columns = values.indices[entries]
    is_infinite = np.isinf(values.data[entries])
    if is_infinite.any():
        first = is_infinite.argmax()
        name = names[columns[first]]
        raise InputError(f"Row {row_numbers[first]}, column {name}: the cell is not finite.")

    if settings.missing == "error":
        raise _missing_error(row_numbers[0], names[columns[0]], len(entries), has_means=True)
    if settings.missing == "impute":
        notes.append(_left_note(len(entries)))
        _note_empty_rows(np.flatnonzero(np.bincount(row_numbers) == values.shape[1]), notes)
        return Handled(values)
    if settings.missing == "mean":
        values.data[entries] = 0
        observed = values.shape[0] - np.bincount(columns, minlength=len(names))
        means = settings.means or values.sum(axis=0, dtype=float) / np.maximum(observed, 1)
        values.data[entries] = np.asarray(means)[columns]
        notes.append(_means_note(len(entries)))
        return Handled(values, imputed=imputed)

    incomplete_rows = np.unique(row_numbers)
    keep = np.ones(values.shape[0], bool)
    keep[incomplete_rows - 1] = False
    if not keep.any():
        raise _no_complete_row_error(names[np.bincount(columns).argmax()])
    notes.append(_dropped_note(incomplete_rows))
    return Handled(values[np.flatnonzero(keep)], keep)


def _slices(matrix: np.ndarray) -> Iterator[np.ndarray]:
    size = min(chunk_rows(matrix.shape[1]), _MAX_SLICE_ROWS)
    for start in range(0, len(matrix), size):
        yield np.asarray(matrix[start : start + size])


def _take_columns(matrix: np.ndarray, columns: list[int]) -> np.ndarray:
    if columns[-1] - columns[0] + 1 == len(columns):  # side by side, they need no copy
        return matrix[:, columns[0] : columns[-1] + 1]
    return spool(rows.take(columns, axis=1) for rows in _slices(matrix))


def _with_means(values: np.ndarray, observed: np.ndarray, settings: ReadSettings) -> Handled:
    if settings.means:
        means = np.asarray(settings.means)
    else:
        sums = sum(np.nansum(rows, axis=0, dtype=np.float64) for rows in _slices(values))
        means = sums / observed
    complete = spool(np.where(np.isnan(rows), means, rows) for rows in _slices(values))
    return Handled(complete, imputed=spool(np.isnan(rows) for rows in _slices(values)))


def _note_nearly_empty_rows(values: np.ndarray, row_numbers: np.ndarray, notes: list[str]) -> None:
    """Such a row may be a footnote. With only one or two columns, one cell is not suspicious."""
    cell_counts = np.concatenate([(~np.isnan(rows)).sum(axis=1) for rows in _slices(values)])
    _note_empty_rows(row_numbers[cell_counts == 0], notes)
    with_one_cell = row_numbers[cell_counts == 1]
    if len(with_one_cell) and values.shape[1] > 2:
        notes.append(
            f"Kept {len(with_one_cell):,} rows with only one cell to go by: "
            f"{listed(with_one_cell)}."
        )


def _note_empty_rows(row_numbers: np.ndarray, notes: list[str]) -> None:
    if len(row_numbers):
        notes.append(
            "No cell is known in these rows of the file, so no fit uses them: "
            f"{listed(row_numbers)}."
        )


def _left_note(count: int) -> str:
    return f"Left {count:,} missing cells for the model to impute."


def _means_note(count: int) -> str:
    return f"Imputed {count:,} missing cells with their columns' means."


def _dropped_note(row_numbers: np.ndarray) -> str:
    return f"Dropped {len(row_numbers):,} rows with missing cells: {listed(row_numbers)}."


def _missing_error(row_number: int, name: str, count: int, *, has_means: bool) -> InputError:
    options = "--missing=drop, --missing=mean" if has_means else "--missing=drop"
    return InputError(
        f"Row {row_number}, column {name}: the cell is missing ({count:,} in all). "
        f"Use {options} or --missing=impute."
    )


def _no_mean_error(matrix: np.ndarray, scan: Scan, column: int) -> InputError:
    row_number = scan.row_numbers()[np.isnan(matrix[:, column]).argmax()]
    return InputError(
        f"Row {row_number}, column {scan.names[column]}: a category is missing, and has no mean. "
        "Use --missing=drop or --missing=impute."
    )


def _no_complete_row_error(emptiest_column: str) -> InputError:
    return InputError(
        "Every row has a missing cell. Use --missing=impute or --missing=mean, or drop some "
        f"columns. Column {emptiest_column} lacks the most."
    )
