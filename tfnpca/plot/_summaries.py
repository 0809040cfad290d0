"""Means and correlations of a table's features, from its observed cells only, in one pass."""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca.plot._analysis import Analysis, observed

_ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


@dataclass(frozen=True, eq=False)
class Sums:
    """Weighted sums over each feature's observed cells. Each is `[weightings, features]`.

    Attributes:
        origin: `[features]`, taken from every cell first, so that a large offset costs no digits.
        counts: Of the weights.
        values: Of the weighted cells.
        squares: Of their weighted squares.
    """

    origin: np.ndarray
    counts: np.ndarray
    values: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, positions: np.ndarray, weights: np.ndarray) -> "Sums":
        """Over the rows at `positions`, with their `[rows, weightings]` weights."""
        is_indicator = analysis.columns.is_indicator
        origin = np.where(is_indicator, 0, analysis.model.scaler.offset)
        counts, values, squares = np.zeros((3, weights.shape[1], len(origin)))
        start = 0
        for part in analysis.rows.subset(positions).parts():
            x = analysis.columns.expand(NUMPY, observed(part)) - origin
            is_known = ~np.isnan(x)
            x[~is_known] = 0
            own = weights[start : start + len(part)].T.astype(float)
            counts += own @ is_known
            values += own @ x
            squares += own @ np.square(x)
            start += len(part)
        return cls(origin, counts, values, squares)

    @classmethod
    def by_group(cls, analysis: Analysis, positions: np.ndarray, groups: np.ndarray) -> "Sums":
        """For each group from 0 to the largest. A row with a negative one is in none."""
        return cls.of(analysis, positions, groups[:, None] == np.arange(groups.max() + 1))

    def pooled(self, groups: np.ndarray | slice = slice(None)) -> "Sums":
        """Of some groups together, as one."""
        parts = (self.counts, self.values, self.squares)
        return Sums(self.origin, *(part[groups].sum(axis=0, keepdims=True) for part in parts))

    @property
    def means(self) -> np.ndarray:
        """NaN where no cell is known."""
        return np.asarray(self.origin + _ratio(self.values, self.counts))

    @property
    def variances(self) -> np.ndarray:
        """NaN where no cell is known, or all are the same."""
        mean_squares = _ratio(self.squares, self.counts)
        variances = mean_squares - np.square(_ratio(self.values, self.counts))
        return np.where(variances > _ROUNDING * mean_squares, variances, np.nan)

    @property
    def explained(self) -> np.ndarray:
        """`[features]`, the share of the variance that lies between the groups: adjusted R²."""
        whole = self.pooled()
        within = np.nansum(self.variances * self.counts, axis=0)
        freedom = whole.counts[0] - np.count_nonzero(self.counts, axis=0)
        total = whole.variances[0] * _ratio(whole.counts[0], whole.counts[0] - 1)
        return np.nan_to_num(1 - _ratio(within, freedom) / total)


def correlations(analysis: Analysis, count: int) -> np.ndarray:
    """`[count, features]`, between components and features in the plotted rows. NaN if constant."""
    z = analysis.codes[:, :count] - analysis.codes[:, :count].mean(axis=0)
    sums = Sums.of(analysis, analysis.plotted, np.c_[np.ones(len(z)), z, np.square(z)])
    first = slice(1, 1 + count)
    second = slice(1 + count, None)
    z_means = _ratio(sums.counts[first], sums.counts[0])
    z_variances = _ratio(sums.counts[second], sums.counts[0]) - np.square(z_means)
    x_means = _ratio(sums.values[0], sums.counts[0])
    covariances = _ratio(sums.values[first], sums.counts[0]) - z_means * x_means
    x_variances = sums.pooled(slice(1)).variances
    return _ratio(covariances, np.sqrt(np.maximum(z_variances, 0) * x_variances))


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, of `count` that hold equally many."""
    return np.asarray(np.argsort(np.argsort(values, kind="stable")) * count // len(values))


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
