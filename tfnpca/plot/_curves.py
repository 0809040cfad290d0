"""The curves along which the columns grow, in the plane of two components.

A column's curve runs through the rows' mean place at each of its values, from the lowest to the
highest. For Gaussian rows and linear components that is a straight line along the column's
covariances with them: the arrow of PCA's biplot. A column that the plane hardly explains has a
short curve.

Following the decoder's gradient from the centre would need no rows. But it stops on the first small
hill, or leads through empty parts of the plane, and so points away from the rows with high values.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from tfnpca.plot._analysis import Analysis
from tfnpca.plot._axes import limits
from tfnpca.plot._summaries import Sums, quantile_bins

CURVES = 8  # by default; more would hide the rows
_CANDIDATES = 5  # for each curve, so that columns which say the same do not take all the places
_GRID = 4  # cells along each axis, between which a column must differ to be a candidate
_LEAST_WEIGHT = 1e-8  # so that a column of two values always has both in view
_POINTS = 16  # on each half of a curve
_BANDWIDTH = 0.5  # times rows^(-1/5), the usual rate, is the smoother's share of the rows


class Curve(NamedTuple):
    """`[points, 2]` places: from a feature's lowest value to its middle, and on to its highest."""

    feature: int
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class Plane:
    """Two components, counted from 0."""

    analysis: Analysis
    components: tuple[int, int] = (0, 1)

    @cached_property
    def codes(self) -> np.ndarray:
        """`[plotted rows, 2]`, in the units of `transform`."""
        return self.analysis.codes[:, self.components]

    @cached_property
    def clipped(self) -> np.ndarray:
        """The same with far outliers drawn in, so that they move no mean."""
        return np.asarray(self.codes.clip(*np.transpose([limits(z) for z in self.codes.T])))

    @cached_property
    def ranked_features(self) -> np.ndarray:
        """Those that the plane explains best come first."""
        cells = _GRID * quantile_bins(self.codes[:, 0], _GRID) + quantile_bins(
            self.codes[:, 1], _GRID
        )
        explained = Sums.by_group(self.analysis, self.analysis.plotted, cells).explained
        order = np.argsort(-explained, kind="stable")
        return np.asarray(order[self.analysis.is_telling[order]])

    def curves_of(self, names: Sequence[Hashable]) -> list[Curve]:
        """Of the named columns. A categorical one has a curve for each category."""
        places = [self.analysis.find(name, "columns") for name in names]
        return self._curves(np.flatnonzero(np.isin(self.analysis.columns.feature_columns, places)))

    def chosen_curves(self, count: int) -> list[Curve]:
        """Of features that the plane explains well. Each ends far from the centre and the rest."""
        candidates = self._curves(self.ranked_features[: _CANDIDATES * count]) if count else []
        if len(candidates) <= count:
            return candidates
        spread = self.clipped.std(axis=0)
        tips = np.array([curve.upper[-1] for curve in candidates]) - self.clipped.mean(axis=0)
        tips /= np.where(spread > 0, spread, 1)
        distances = np.linalg.norm(tips, axis=1)
        chosen = []
        for _ in range(count):
            farthest = int(distances.argmax())
            chosen.append(candidates[farthest])
            distances = np.minimum(distances, np.linalg.norm(tips - tips[farthest], axis=1))
            distances[farthest] = -1
        return chosen

    def _curves(self, features: np.ndarray) -> list[Curve]:
        """A feature with only one value has none."""
        curves = []
        for feature, x in zip(features, self.analysis.plotted_features(features).T, strict=True):
            is_known = ~np.isnan(x)
            if len(np.unique(x[is_known])) < 2:
                continue
            ranks = (rankdata(x[is_known]) - 0.5) / is_known.sum()
            lower = np.linspace(ranks.min(), 0.5, _POINTS)
            upper = np.linspace(0.5, ranks.max(), _POINTS)
            places = _smoothed(ranks, self.clipped[is_known], np.r_[lower, upper])
            curves.append(Curve(int(feature), places[:_POINTS], places[_POINTS:]))
        return curves


def _smoothed(ranks: np.ndarray, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The mean place at each target rank, by local linear regression."""
    bandwidth = _BANDWIDTH * len(ranks) ** -0.2
    offsets = ranks - targets[:, None]
    weights = np.exp(-np.square(offsets / bandwidth) / 2) + _LEAST_WEIGHT
    weights /= weights.sum(axis=1, keepdims=True)
    mean_offsets = np.sum(weights * offsets, axis=1, keepdims=True)
    centred = offsets - mean_offsets
    slopes = (weights * centred) @ places / np.sum(weights * centred**2, axis=1, keepdims=True)
    return np.asarray(weights @ places - slopes * mean_offsets)
