"""The curves along which the columns grow, in the plane of two components.

A column's curve runs through the rows' mean place at each of its values, from the lowest to the
highest. For Gaussian rows and linear components that is a straight line along the column's
covariances with them: the arrow of PCA's biplot. A column that the plane hardly explains has a
short curve.

Following the decoder's gradient from the centre would need no rows. But it stops on the first small
hill, or leads through empty parts of the plane, and so points away from the rows with high values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from tfnpca.plot._analysis import Analysis
from tfnpca.plot._axes import corners
from tfnpca.plot._summaries import Sums, quantile_bins

DEFAULT_CURVES = 8  # more would hide the rows


@dataclass(frozen=True)
class _CurveSettings:
    """How the curves are chosen and smoothed.

    Attributes:
        candidates: Features to consider for each curve, so that columns which say the same do not
            take all the places.
        grid: The plane is cut into so many bins along each axis. It explains a feature as far as
            the feature differs between them.
        points: On each half of a curve.
        bandwidth: Times rows^(-1/5), the usual rate, this is the smoother's width in quantiles.
        least_weight: Of any row in the smoother, so that it sees both values of a binary column.
    """

    candidates: int = 5
    grid: int = 4
    points: int = 16
    bandwidth: float = 0.5
    least_weight: float = 1e-8


_SETTINGS = _CurveSettings()


class Curve(NamedTuple):
    """The path of one feature.

    Attributes:
        lower: `[points, 2]`, from the feature's lowest value to its median.
        upper: `[points, 2]`, from its median to its highest value.
    """

    feature: int
    lower: np.ndarray
    upper: np.ndarray

    @property
    def tip(self) -> np.ndarray:
        return self.upper[-1]


@dataclass(frozen=True, eq=False)
class Plane:
    """The plotted rows in two components, which count from 0."""

    analysis: Analysis
    components: tuple[int, int] = (0, 1)

    @cached_property
    def codes(self) -> np.ndarray:
        """`[plotted rows, 2]`, in the units of `transform`."""
        return self.analysis.codes[:, self.components]

    @cached_property
    def clipped(self) -> np.ndarray:
        """The same with far outliers clipped, so that they move no mean."""
        low, high = corners(self.codes)
        return np.asarray(self.codes.clip(low, high))

    @cached_property
    def ranked_features(self) -> np.ndarray:
        """The informative features. Those that the plane explains best come first."""
        x_bins = quantile_bins(self.codes[:, 0], _SETTINGS.grid)
        y_bins = quantile_bins(self.codes[:, 1], _SETTINGS.grid)
        grid_cells = _SETTINGS.grid * x_bins + y_bins
        explained = Sums.by_group(self.analysis, self.analysis.plotted, grid_cells).explained
        order = np.argsort(-explained, kind="stable")
        return np.asarray(order[self.analysis.is_informative[order]])

    def curves_of(self, columns: Sequence[int]) -> list[Curve]:
        """Of these columns. A categorical one has a curve for each category."""
        is_wanted = np.isin(self.analysis.schema.feature_columns, columns)
        return self._curves(np.flatnonzero(is_wanted))

    def chosen_curves(self, count: int = DEFAULT_CURVES) -> list[Curve]:
        """Of features that the plane explains well. Each ends far from the centre and the rest."""
        if not count:
            return []
        candidates = self._curves(self.ranked_features[: _SETTINGS.candidates * count])
        if len(candidates) <= count:
            return candidates
        spread = self.clipped.std(axis=0)
        tips = np.array([curve.tip for curve in candidates]) - self.clipped.mean(axis=0)
        tips /= np.where(spread > 0, spread, 1)
        return [candidates[i] for i in _farthest_first(tips, count)]

    def _curves(self, features: np.ndarray) -> list[Curve]:
        """A feature with only one value has none."""
        curves = []
        columns = self.analysis.plotted_features(features).T
        for feature, values in zip(features, columns, strict=True):
            is_known = ~np.isnan(values)
            if len(np.unique(values[is_known])) < 2:
                continue
            quantiles = (rankdata(values[is_known]) - 0.5) / is_known.sum()
            lower_half = np.linspace(quantiles.min(), 0.5, _SETTINGS.points)
            upper_half = np.linspace(0.5, quantiles.max(), _SETTINGS.points)
            targets = np.concatenate([lower_half, upper_half])
            path = _local_linear_regression(quantiles, self.clipped[is_known], targets)
            lower, upper = np.split(path, 2)
            curves.append(Curve(int(feature), lower, upper))
        return curves


def _farthest_first(points: np.ndarray, count: int) -> list[int]:
    """Chooses `count` points in turn, each the farthest from the origin and from those before."""
    distances = np.linalg.norm(points, axis=1)
    chosen = []
    for _ in range(count):
        farthest = int(distances.argmax())
        chosen.append(farthest)
        distances = np.minimum(distances, np.linalg.norm(points - points[farthest], axis=1))
        distances[farthest] = -1
    return chosen


def _local_linear_regression(x: np.ndarray, y: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`[targets, 2]`: the mean of `[rows, 2]` y where `[rows]` x has each target value."""
    bandwidth = _SETTINGS.bandwidth * len(x) ** (-1 / 5)
    offsets = x - targets[:, np.newaxis]
    weights = np.exp(-np.square(offsets / bandwidth) / 2) + _SETTINGS.least_weight
    weights /= weights.sum(axis=1, keepdims=True)
    mean_offsets = np.sum(weights * offsets, axis=1, keepdims=True)
    centred = offsets - mean_offsets
    slopes = (weights * centred) @ y / np.sum(weights * centred**2, axis=1, keepdims=True)
    return np.asarray(weights @ y - slopes * mean_offsets)
