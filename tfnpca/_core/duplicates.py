"""Finds identical and nearly identical rows.

A row that is held out while its near-duplicate is trained on makes a model look better than it is,
so `splitting` keeps each group together. The search has three steps:

1. Project the standardised rows on a few random directions.
2. Group the rows that fall in one cell of a fine grid.
3. Join the groups that are much nearer to each other than to their other neighbours.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tfnpca._core.rows import Rows


@dataclass(frozen=True)
class DuplicateSettings:
    """What counts as a near-duplicate, and what the search may cost.

    Attributes:
        directions: So many random ones keep distances well enough to tell a near-duplicate.
        cell_size: In standard deviations. Rows in one cell count as identical.
        neighbor: The rank of the neighbour whose distance sets the scale around a row.
        near_share: A near-duplicate lies within this share of that distance.
        few_rows: Among fewer, that neighbour is often of another cluster, so the share shrinks.
        max_searched_rows: Among more distinct rows, only those that share a cell are grouped.
        sample_rows: The most rows that the columns' means and spreads are taken from.
        sample_values: The most values in those rows, which bounds their memory.
        constant_spread: A column whose spread is a smaller share of its mean is constant.
        max_coordinate: Projections are clipped to this, so that a cell's number fits in int64.
    """

    directions: int = 8
    cell_size: float = 1e-3
    neighbor: int = 16
    near_share: float = 0.2
    few_rows: int = 160
    max_searched_rows: int = 30_000
    sample_rows: int = 2000
    sample_values: int = 2**23
    constant_spread: float = 1e-14
    max_coordinate: float = 1e12


SETTINGS = DuplicateSettings()


def duplicate_groups(rows: Rows) -> np.ndarray:
    """`[rows]`: for each row, the position of the first among its near-duplicates."""
    rng = np.random.default_rng(0)
    projection = _Projection.fit(rows, rng)
    cells = _cell_hashes(rows, projection, rng)
    _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
    if SETTINGS.neighbor < len(firsts) <= SETTINGS.max_searched_rows:
        points = np.concatenate([projection(x) for x in rows.subset(firsts).chunks()])
        groups = _linked_groups(points)[groups]
        _, firsts = np.unique(groups, return_index=True)
    return np.asarray(firsts[groups])


@dataclass(frozen=True)
class _Projection:
    """Standardises rows and projects them on random directions. Few columns stay as they are."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, rows: Rows, rng: np.random.Generator) -> "_Projection":
        features = math.prod(rows.shape)
        count = min(SETTINGS.sample_rows, SETTINGS.sample_values // features)
        sample = rows.sample(count).take().reshape(-1, features).astype(float)
        sample[:, np.isnan(sample).all(axis=0)] = 0
        with np.errstate(over="ignore"):  # the scaler refuses such values, with a better message
            mean = np.nanmean(sample, axis=0)
            spread = np.nanstd(sample, axis=0)

        if features <= SETTINGS.directions:
            matrix = np.eye(features)
        else:
            matrix = rng.normal(size=(features, SETTINGS.directions)) / math.sqrt(features)
        varies = spread > SETTINGS.constant_spread * np.abs(mean)
        return cls(mean, matrix / np.where(varies, spread, 1.0)[:, None])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = x.reshape(-1, len(self.mean)) - self.mean
        centred[np.isnan(centred)] = 0  # a missing value counts as the mean
        points = np.nan_to_num(centred @ self.matrix)
        return np.asarray(points.clip(-SETTINGS.max_coordinate, SETTINGS.max_coordinate))


def _cell_hashes(rows: Rows, projection: _Projection, rng: np.random.Generator) -> np.ndarray:
    """One integer for each row's cell: its coordinates times random odd numbers, modulo 2⁶⁴."""
    multipliers = 2 * rng.integers(2**62, size=projection.matrix.shape[1]) + 1
    hashes = []
    for x in rows.chunks():
        cells = np.rint(projection(x) / SETTINGS.cell_size).astype(np.int64)
        hashes.append(cells @ multipliers)
    return np.concatenate(hashes)


def _linked_groups(points: np.ndarray) -> np.ndarray:
    """Numbers the groups of points that chains of near-duplicates connect."""
    count = len(points)
    distances, neighbors = KDTree(points).query(points, SETTINGS.neighbor + 1)
    share = SETTINGS.near_share * min(count / SETTINGS.few_rows, 1)
    point, rank = np.nonzero(distances < share * distances[:, -1:])
    links = coo_array((np.ones(len(point)), (point, neighbors[point, rank])), (count, count))
    _, groups = connected_components(links, directed=False)
    return np.asarray(groups)
