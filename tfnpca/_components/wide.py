"""The leading principal axes of a wide table, without its covariance.

They come from a thin SVD of the rows if those are few, and from a randomised SVD otherwise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from tfnpca._core.errors import InputError
from tfnpca._core.rows import MAX_SQUARE, Rows
from tfnpca._core.statistics import orient


@dataclass(frozen=True)
class WideSettings:
    """When a table is wide, and how its axes are found.

    Attributes:
        narrow_columns: A table with no more columns than this is never wide.
        thin_rows: The most rows for a thin SVD, which finds every axis that they have.
        thin_values: The most values for a thin SVD, since it holds them all in memory.
        rank: How many axes a randomised SVD finds, or twice the components.
        oversampling: A randomised SVD follows this many more axes, which makes the others more
            accurate.
        power_iterations: The iterations of a randomised SVD. Each reads the rows twice.
        axes_values: The most values in all the axes: a gigabyte.
    """

    narrow_columns: int = 256
    thin_rows: int = 2048
    thin_values: int = 2**25
    rank: int = 128
    oversampling: int = 16
    power_iterations: int = 5
    axes_values: int = 2**27


SETTINGS = WideSettings()


class LeadingAxes(NamedTuple):
    """A part of a table's spectrum.

    Attributes:
        axes: `[features, rank]`, orthonormal.
        variances: `[rank]`, the variance along each axis.
        is_complete: Whether the rows vary along no other axis.
    """

    axes: np.ndarray
    variances: np.ndarray
    is_complete: bool


def is_wide(shape: tuple[int, ...], rows: int) -> bool:
    """Whether a table has twice as many columns as rows, or too many for a square matrix."""
    return len(shape) == 1 and shape[0] > min(MAX_SQUARE, max(SETTINGS.narrow_columns, 2 * rows))


def wide_rank(features: int, rows: int, components: int | None) -> int:
    """How many principal axes are found: all that the rows have, if they are few.

    Raises:
        InputError: The axes for so many components would not fit in memory.
    """
    check_components(features, rows, components)
    if _is_thin(features, rows):
        return max(rows - 1, 1)
    return _sketch_rank(features, rows, components)


def check_components(features: int, rows: int, components: int | None) -> None:
    """Raises `InputError` if the axes for so many components would not fit in memory."""
    if _is_thin(features, rows):
        return
    if _sketch_rank(features, rows, components) * features > SETTINGS.axes_values:
        raise InputError(
            f"With {features:,} columns and {rows:,} rows, the limit is "
            f"{SETTINGS.axes_values // features // 2:,} components."
        )


def _is_thin(features: int, rows: int) -> bool:
    return rows <= SETTINGS.thin_rows and rows * features <= SETTINGS.thin_values


def _sketch_rank(features: int, rows: int, components: int | None) -> int:
    return min(max(SETTINGS.rank, 2 * (components or 0)), rows - 1, features - 1)


def leading_axes(
    rows: Rows, mean: np.ndarray, unit: np.ndarray, components: int | None
) -> LeadingAxes:
    """The first `wide_rank` principal axes of `(rows - mean) / unit`."""
    rank = wide_rank(len(mean), len(rows), components)
    is_complete = rank >= len(rows) - 1
    if is_complete:
        x = (rows.take() - mean) / unit
    else:
        x = _sketch(_Standardized(rows, mean, unit), rank + SETTINGS.oversampling)
    axes, singular_values, _ = scipy.linalg.svd(x.T, full_matrices=False, overwrite_a=True)
    variances = np.square(singular_values[:rank]) / len(rows)
    return LeadingAxes(orient(axes[:, :rank]), variances, is_complete)


class _Standardized:
    """The matrix `(rows - mean) / unit`. It is never formed, so sparse rows stay sparse."""

    def __init__(self, rows: Rows, mean: np.ndarray, unit: np.ndarray) -> None:
        self.features = len(mean)
        self._rows = rows
        self._mean = mean
        self._unit = unit[:, None]
        self._sparse = rows.array[rows.index] if scipy.sparse.issparse(rows.array) else None

    def times(self, axes: np.ndarray) -> np.ndarray:
        """`[rows, n]`: the matrix times the `[features, n]` axes."""
        axes = axes / self._unit
        if self._sparse is not None:
            return np.asarray(self._sparse @ axes - self._mean @ axes)
        return np.concatenate([(x - self._mean) @ axes for x in self._rows.chunks()])

    def transposed_times(self, codes: np.ndarray) -> np.ndarray:
        """`[features, n]`: the matrix's transpose times the `[rows, n]` codes."""
        if self._sparse is not None:
            product = self._sparse.T @ codes - np.outer(self._mean, codes.sum(axis=0))
            return np.asarray(product / self._unit)
        product = np.zeros((self.features, codes.shape[1]))
        start = 0
        for x in self._rows.chunks():
            product += (x - self._mean).T @ codes[start : start + len(x)]
            start += len(x)
        return product / self._unit


def _sketch(matrix: _Standardized, count: int) -> np.ndarray:
    """`[count, features]`: the matrix, projected onto about its leading left singular vectors.

    This is the power iteration of Halko, Martinsson and Tropp (2011). scikit-learn's
    `randomized_svd` would need the centred matrix in memory.
    """
    axes = np.random.default_rng(0).standard_normal((matrix.features, count))
    for _ in range(SETTINGS.power_iterations):
        basis, _ = scipy.linalg.qr(matrix.times(axes), mode="economic")
        axes = matrix.transposed_times(basis)
    return axes.T
