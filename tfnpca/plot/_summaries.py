"""Means and correlations of a table's features, from its observed cells only, in one pass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfnpca.plot._analysis import Analysis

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
    def of(cls, analysis: Analysis, positions: np.ndarray, weights: np.ndarray) -> Self:
        """Over the rows at `positions`, with their `[rows, weightings]` weights."""
        origin = np.where(analysis.schema.is_indicator, 0, analysis.model.scaler.offset)
        shape = (weights.shape[1], len(origin))
        counts = np.zeros(shape)
        values = np.zeros(shape)
        squares = np.zeros(shape)
        start = 0
        for features in analysis.feature_chunks(positions):
            x = features - origin
            is_known = ~np.isnan(x)
            x[~is_known] = 0
            chunk_weights = weights[start : start + len(x)].T.astype(float)
            counts += chunk_weights @ is_known
            values += chunk_weights @ x
            squares += chunk_weights @ np.square(x)
            start += len(x)
        return cls(origin, counts, values, squares)

    @classmethod
    def by_group(cls, analysis: Analysis, positions: np.ndarray, groups: np.ndarray) -> Self:
        """For each group from 0 to the largest. A row with a negative one is in none."""
        is_in_group = groups[:, np.newaxis] == np.arange(groups.max() + 1)
        return cls.of(analysis, positions, is_in_group)

    def pooled(self, groups: np.ndarray | slice = slice(None)) -> Self:
        """Of some groups together, as one."""
        return replace(
            self,
            counts=self.counts[groups].sum(axis=0, keepdims=True),
            values=self.values[groups].sum(axis=0, keepdims=True),
            squares=self.squares[groups].sum(axis=0, keepdims=True),
        )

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
        degrees_of_freedom = whole.counts[0] - np.count_nonzero(self.counts, axis=0)
        total = whole.variances[0] * _ratio(whole.counts[0], whole.counts[0] - 1)
        return np.nan_to_num(1 - _ratio(within, degrees_of_freedom) / total)


def correlations(analysis: Analysis, count: int) -> np.ndarray:
    """`[count, features]`, between components and features in the plotted rows. NaN if constant."""
    z = analysis.codes[:, :count] - analysis.codes[:, :count].mean(axis=0)
    # With the weights 1, z and z², one pass gives every moment over each feature's known cells.
    weights = np.column_stack([np.ones(len(z)), z, np.square(z)])
    sums = Sums.of(analysis, analysis.plotted, weights)
    by_z = slice(1, 1 + count)
    by_z_squared = slice(1 + count, None)
    known = sums.counts[0]

    z_means = _ratio(sums.counts[by_z], known)
    z_variances = _ratio(sums.counts[by_z_squared], known) - np.square(z_means)
    x_means = _ratio(sums.values[0], known)
    covariances = _ratio(sums.values[by_z], known) - z_means * x_means
    x_variances = sums.pooled(slice(1)).variances
    return _ratio(covariances, np.sqrt(np.maximum(z_variances, 0) * x_variances))


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, of `count` that hold equally many."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return np.asarray(ranks * count // len(values))


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
