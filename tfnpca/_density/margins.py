"""Turns a density's draws into valid rows.

Draws have the right dependence between columns, but no bounds, no grid and no share of zeros. So
each numeric column goes through a monotone map from the draws' quantiles to the data's, and is then
rounded to the data's grid.

No quantile is the value of one row. Each is a value that several rows share, or else the mean of a
group of neighbouring values (microaggregation). So the range ends a little inside the data's.
"""

from dataclasses import dataclass, replace

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace

_EVEN_GROUPS = 48  # a value that 1 in 48 rows share then keeps its exact share
_MAX_GROUPS = 2**14  # over all the columns, so a wide table has fewer for each
_FEWEST_GROUPS = 3
_SMALLEST_GROUP = 3
_LARGEST_END_GROUP = 10
_END_SHARE = 0.02  # of the rows, in the group at each end, within those two limits
_MAX_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Margins:
    """The distribution of each numeric column on its own.

    Attributes:
        levels: `[knots, numeric]`, shares of the rows, ascending.
        values: The data's quantiles at those levels.
        sources: The quantiles of the density's draws at those levels.
        grid: `[numeric]`, 10 to the power of the column's decimals, or 0 if it is not rounded.
    """

    levels: Array
    values: Array
    sources: Array
    grid: Array

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Margins":
        """From `[rows, numeric]` values, which may be missing. The map starts as the identity."""
        levels, values = _quantiles(np.sort(numbers.astype(float), axis=0))
        grid = _decimal_grid(numbers)
        return cls(levels, values, values, grid)

    def matched_to(self, draws: np.ndarray) -> "Margins":
        """With the map that gives these `[draws, numeric]` values the data's distribution."""
        ranks = np.rint(self.levels * (len(draws) - 1)).astype(int)
        return replace(self, sources=np.take_along_axis(np.sort(draws, axis=0), ranks, axis=0))

    def ends(self) -> "Margins":
        """Only the range and the grid, so that a draw within the range is only rounded."""
        values = self.values[[0, -1]]
        return Margins(self.levels[[0, -1]], values, values, self.grid)

    def clipped(self, xp: ArrayNamespace, numbers: Array) -> Array:
        """Within each column's range."""
        return xp.minimum(xp.maximum(numbers, self.values[0]), self.values[-1])

    def snapped(self, xp: ArrayNamespace, draws: Array) -> Array:
        """`[rows, numeric]` draws, as values that the columns could hold."""
        columns = self.values.shape[1]
        piece = xp.sum(xp.asarray(draws[:, None] > self.sources[1:-1], np.int32), axis=1)
        start = piece * columns + np.arange(columns, dtype=np.int32)

        def both(table: Array) -> tuple[Array, Array]:
            flat = xp.reshape(table, (-1,))
            return xp.take(flat, start, axis=0), xp.take(flat, start + columns, axis=0)

        left, right = both(self.sources)
        low, high = both(self.values)
        width = xp.maximum(right - left, 1e-300)
        share = xp.minimum(xp.maximum(draws - left, 0.0), width) / width
        values = xp.minimum(low + share * (high - low), high)
        rounded = xp.round(values * self.grid) / xp.maximum(self.grid, 1.0) + 0.0  # and no -0
        return xp.where(self.grid > 0, rounded, values)

    def unsnapped(self, column: int, value: float) -> float:
        """A draw that the map takes to `value`. Beyond the range, it is as far beyond."""
        values = self.values[:, column]
        beyond = value - np.clip(value, values[0], values[-1])
        return float(np.interp(value, values, self.sources[:, column]) + beyond)


def _group_edges(rows: int, columns: int, smallest: int) -> np.ndarray:
    """The shares of the rows at which groups begin. Towards each end they get smaller."""
    groups = int(np.clip(_MAX_GROUPS // max(columns, 1), _FEWEST_GROUPS, _EVEN_GROUPS))
    largest = max(smallest, rows // groups)
    sizes = smallest * 2 ** np.arange((largest // smallest).bit_length() - 1)
    ends = sizes[: groups // _FEWEST_GROUPS]
    inner = ends[-1] if len(ends) else 0
    even = np.linspace(inner, rows - inner, max((rows - 2 * inner) // largest, 1) + 1)
    return np.unique(np.r_[0, ends, even, rows - ends, rows]) / rows


def _quantiles(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels and values of two knots for each group, from columns sorted with NaN last.

    If the value in a group's middle is shared, its knots mark where that value's rows begin and
    end. Otherwise both are at the group's mean.
    """
    smallest = int(np.clip(_END_SHARE * len(ordered), _SMALLEST_GROUP, _LARGEST_END_GROUP))
    known = np.sum(~np.isnan(ordered), axis=0)
    edges = np.rint(_group_edges(len(ordered), ordered.shape[1], smallest)[:, None] * known).astype(
        int
    )
    # A column with missing values has fewer rows, so its groups overlap to keep their size.
    sizes = np.minimum(np.maximum(np.diff(edges, axis=0), smallest), known)
    starts = np.minimum(edges[:-1], known - sizes)
    middles = starts + sizes // 2

    def at(table: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(table, ranks, axis=0)

    levels, values = [], []
    for start, size, median in zip(starts, sizes, at(ordered, middles), strict=True):
        below = np.sum(ordered < median, axis=0)
        equal = np.sum(ordered == median, axis=0)
        is_shared = equal >= np.maximum(size // 2, _SMALLEST_GROUP)
        offsets = np.arange(size.max(initial=1))[:, None]
        group = at(ordered, np.minimum(start + offsets, known - 1))
        mean = median + np.mean(group - median, axis=0, where=offsets < size)
        centre = start + size / 2
        levels += [np.where(is_shared, below, centre), np.where(is_shared, below + equal, centre)]
        values += [np.where(is_shared, median, mean)] * 2
    return np.sort(levels, axis=0) / known, np.sort(values, axis=0)


def _decimal_grid(numbers: np.ndarray) -> np.ndarray:
    """10 to the power of the fewest decimals that write each column, or 0 if there are none."""
    numbers = np.nan_to_num(numbers.astype(float))
    with np.errstate(over="ignore"):
        was_single = (numbers.astype(np.float32) == numbers).all(axis=0)
    # Arithmetic may have moved a value by a few units in its last place.
    precision = np.where(was_single, np.finfo(np.float32).eps / 2, 4 * np.finfo(float).eps)
    grid = np.zeros(numbers.shape[1])
    for decimals in range(_MAX_DECIMALS + 1):
        left = np.flatnonzero(grid == 0)
        steps = numbers[:, left] * 10**decimals
        is_whole = np.abs(steps - np.rint(steps)) <= precision[left] * np.abs(steps)
        grid[left[is_whole.all(axis=0)]] = 10**decimals
    return grid
