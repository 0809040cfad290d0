"""The rows that a mixture is fitted on: a sample of the table, and each column's scale and grid."""

from typing import NamedTuple

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import NOISE_FLOOR

# A larger table's density is fitted on a sample, since more rows would hardly change it.
_MAX_ROWS = 20_000
_MAX_CELLS = 2**23
_MIN_ROWS = 100  # however wide they are


class TrainingTable(NamedTuple):
    """The rows that a mixture is fitted on.

    Attributes:
        layout: Which columns are numeric, and which categorical.
        x: `[rows, columns]`, as `Mixture` takes them. They must be complete by the time of a fit.
        is_distinct: `[rows]`, marks one row of each group of near-duplicates.
        spread: `[numeric]`, a scale for each column, which is never zero.
        noise: `[numeric]`, the variance that rounding has taken from it, over `spread` squared.
    """

    layout: Layout
    x: np.ndarray
    is_distinct: np.ndarray
    spread: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, layout: Layout, split: Split) -> "TrainingTable":
        """With the scale and the rounding of each column's known numbers.

        A column's grid is the least distance between two of its values. Rounding to it has taken a
        twelfth of its square from the variance. Without that, repeated values would become spikes.
        """
        numbers = np.sort(layout.numbers(NUMPY, x), axis=0)
        spread = np.nanstd(numbers - numbers[0], axis=0)
        steps = np.diff(numbers, axis=0)
        grid = np.min(steps, axis=0, where=steps > NOISE_FLOOR**2 * spread, initial=np.inf)

        # A constant column takes the smallest scale there is, and among integers it is an integer.
        is_constant = np.isinf(grid)
        spread[is_constant] = 1.0 if is_constant.all() else spread[~is_constant].min()
        has_fractions = np.any(numbers % 1 > 0)
        grid[is_constant] = 0.0 if has_fractions else 1.0

        noise = np.maximum(np.square(grid / spread) / 12, NOISE_FLOOR**2)
        return cls(layout, x, split.is_first, spread, noise)

    def imputed_as(self, x: np.ndarray) -> "TrainingTable":
        """With these complete rows. The scales stay those of the known values."""
        return self._replace(x=x)

    def subset(self, rows: np.ndarray) -> "TrainingTable":
        return self._replace(x=self.x[rows], is_distinct=self.is_distinct[rows])


def sample_positions(rows: Rows, layout: Layout) -> np.ndarray:
    """The positions of the rows to fit on, ascending. Each column is known in at least one."""
    limit = int(np.clip(_MAX_CELLS // len(layout.categories), _MIN_ROWS, _MAX_ROWS))
    positions = Rows.of(np.empty(len(rows))).sample(limit).index
    if len(positions) == len(rows):
        return positions

    is_covered = np.zeros(len(layout.categories), bool)
    for part in rows.subset(positions).parts():
        is_covered |= _is_known(part).any(axis=0)

    start = 0
    for part in rows.parts():
        if is_covered.all():
            break
        is_known = _is_known(part)
        is_needed = is_known[:, ~is_covered].any(axis=1)
        positions = np.union1d(positions, start + np.flatnonzero(is_needed))
        is_covered |= is_known.any(axis=0)
        start += len(part)
    return positions


def _is_known(rows: Rows) -> np.ndarray:
    """`[rows, columns]`: marks the cells that are neither missing nor imputed."""
    is_unknown = np.isnan(rows.take()) | rows.missing()
    return np.asarray(~is_unknown.reshape(len(rows), -1))
