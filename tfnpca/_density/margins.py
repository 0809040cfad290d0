"""Turns a density's draws into valid rows, by each numeric column's marginal distribution.

Draws have the right dependence between columns, but no bounds, no grid and no share of zeros. So
each numeric column goes through a monotone map from the draws' quantiles to the data's, and is then
rounded to the data's grid. We call that snapping.

No quantile is the value of one row. Each is a value that several rows share, or else the mean of a
group of neighbouring values (microaggregation). So the range ends a little inside the data's.
"""

from dataclasses import dataclass, replace

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace

_MAX_DECIMALS = 6  # a column that needs more is not rounded
_ROUNDING_ULPS = 4  # units in the last place, by which arithmetic may have moved a value
_MIN_WIDTH = 1e-300  # of a piece of the map, which is divided by


@dataclass(frozen=True)
class GroupSettings:
    """How a column's sorted values are put in groups, each of which gives a quantile.

    Attributes:
        even_groups: In the middle of a column. A value that 1 row in so many share then keeps its
            exact share.
        max_total_groups: Over all the columns, so a wide table has fewer for each.
        min_groups: However wide the table.
        groups_per_doubling: From each end the groups double in size, at most once for so many
            groups.
        min_size: No fewer rows give a quantile, so that it reveals none of them.
        end_share: Of the rows, in the group at each end.
        max_end_size: Nor more rows than this, so that the range ends close to the data's.
    """

    even_groups: int = 48
    max_total_groups: int = 2**14
    min_groups: int = 3
    groups_per_doubling: int = 3
    min_size: int = 3
    end_share: float = 0.02
    max_end_size: int = 10


_GROUPS = GroupSettings()


@dataclass(frozen=True, eq=False)
class Margins:
    """The distribution of each numeric column on its own. Saved files have the fields' names.

    Attributes:
        levels: `[knots, numeric]`, shares of the rows, ascending.
        values: `[knots, numeric]`, the data's quantiles at those levels.
        sources: `[knots, numeric]`, the quantiles of the density's draws at those levels.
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
        return cls(levels, values, sources=values, grid=_decimal_grid(numbers))

    def matched_to(self, draws: np.ndarray) -> "Margins":
        """With the map that gives these `[draws, numeric]` values the data's distribution."""
        ranks = np.rint(self.levels * (len(draws) - 1)).astype(int)
        return replace(self, sources=np.take_along_axis(np.sort(draws, axis=0), ranks, axis=0))

    def ends(self) -> "Margins":
        """Only the range and the grid, so that a draw within the range is only rounded."""
        values = self.values[[0, -1]]
        return Margins(self.levels[[0, -1]], values, sources=values, grid=self.grid)

    def clipped(self, xp: ArrayNamespace, numbers: Array) -> Array:
        """Within each column's range."""
        return xp.minimum(xp.maximum(numbers, self.values[0]), self.values[-1])

    def snapped(self, xp: ArrayNamespace, draws: Array) -> Array:
        """`[rows, numeric]` draws, as values that the columns could hold."""
        values = self._interpolated(xp, draws)
        rounded = xp.round(values * self.grid) / xp.maximum(self.grid, 1.0)
        return xp.where(self.grid > 0, rounded + 0.0, values)  # adding 0 turns -0 into 0

    def _interpolated(self, xp: ArrayNamespace, draws: Array) -> Array:
        """`numpy.interp(draws, sources, values)`, for every column at once."""
        columns = self.values.shape[1]
        piece = xp.sum(xp.asarray(draws[:, None] > self.sources[1:-1], np.int32), axis=1)
        start = piece * columns + np.arange(columns, dtype=np.int32)

        def ends_of_piece(knots: Array) -> tuple[Array, Array]:
            flat = xp.reshape(knots, (-1,))
            return xp.take(flat, start, axis=0), xp.take(flat, start + columns, axis=0)

        left, right = ends_of_piece(self.sources)
        low, high = ends_of_piece(self.values)
        width = xp.maximum(right - left, _MIN_WIDTH)
        fraction = xp.minimum(xp.maximum(draws - left, 0.0), width) / width
        return xp.minimum(low + fraction * (high - low), high)

    def unsnapped(self, column: int, value: float) -> float:
        """A draw that the map takes to `value`. Beyond the range, it is as far beyond."""
        values = self.values[:, column]
        beyond = value - np.clip(value, values[0], values[-1])
        return float(np.interp(value, values, self.sources[:, column]) + beyond)


def _quantiles(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels and values of two knots for each group, from columns sorted with NaN last.

    If the value in a group's middle is shared, its knots mark where that value's rows begin and
    end. Otherwise both are at the group's mean. All the columns are done at once.
    """
    known_counts = np.sum(~np.isnan(ordered), axis=0)
    starts, sizes = _groups(len(ordered), known_counts)
    medians = np.take_along_axis(ordered, starts + sizes // 2, axis=0)

    ranks = []
    values = []
    for start, size, median in zip(starts, sizes, medians, strict=True):
        below = np.sum(ordered < median, axis=0)
        equal = np.sum(ordered == median, axis=0)
        is_shared = equal >= np.maximum(size // 2, _GROUPS.min_size)

        offsets = np.arange(size.max(initial=1))[:, None]
        group = np.take_along_axis(ordered, np.minimum(start + offsets, known_counts - 1), axis=0)
        mean = median + np.mean(group - median, axis=0, where=offsets < size)
        value = np.where(is_shared, median, mean)

        middle = start + size / 2
        ranks += [np.where(is_shared, below, middle), np.where(is_shared, below + equal, middle)]
        values += [value, value]
    return np.sort(ranks, axis=0) / known_counts, np.sort(values, axis=0)


def _groups(rows: int, known_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first rank and the size of each group, as `[groups, numeric]`."""
    end_size = int(np.clip(_GROUPS.end_share * rows, _GROUPS.min_size, _GROUPS.max_end_size))
    shares = _group_edges(rows, len(known_counts), end_size)
    edges = np.rint(shares[:, None] * known_counts).astype(int)
    # A column with missing values has fewer rows, so its groups overlap to keep their size.
    sizes = np.minimum(np.maximum(np.diff(edges, axis=0), end_size), known_counts)
    starts = np.minimum(edges[:-1], known_counts - sizes)
    return starts, sizes


def _group_edges(rows: int, columns: int, end_size: int) -> np.ndarray:
    """The shares of the rows at which groups begin. Towards each end the groups get smaller."""
    affordable = _GROUPS.max_total_groups // max(columns, 1)
    groups = int(np.clip(affordable, _GROUPS.min_groups, _GROUPS.even_groups))
    even_size = max(end_size, rows // groups)

    doublings = (even_size // end_size).bit_length() - 1
    doublings = min(doublings, groups // _GROUPS.groups_per_doubling)
    tail_edges = end_size * 2 ** np.arange(doublings)
    tail_rows = tail_edges[-1] if doublings else 0

    even_groups = max((rows - 2 * tail_rows) // even_size, 1)
    even_edges = np.linspace(tail_rows, rows - tail_rows, even_groups + 1)
    return np.unique(np.r_[0, tail_edges, even_edges, rows - tail_edges, rows]) / rows


def _decimal_grid(numbers: np.ndarray) -> np.ndarray:
    """10 to the power of the fewest decimals that write each column, or 0 if there are none."""
    numbers = np.nan_to_num(numbers.astype(float))
    with np.errstate(over="ignore"):
        was_float32 = (numbers.astype(np.float32) == numbers).all(axis=0)
    tolerance = np.where(
        was_float32, np.finfo(np.float32).eps / 2, _ROUNDING_ULPS * np.finfo(float).eps
    )
    grid = np.zeros(numbers.shape[1])
    for decimals in range(_MAX_DECIMALS + 1):
        undecided = np.flatnonzero(grid == 0)
        steps = numbers[:, undecided] * 10**decimals
        is_whole = np.abs(steps - np.rint(steps)) <= tolerance[undecided] * np.abs(steps)
        grid[undecided[is_whole.all(axis=0)]] = 10**decimals
    return grid
