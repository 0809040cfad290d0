"""Identical and nearly identical rows. Split apart, one would vouch for a model of the other."""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tfnpca._core.rows import Rows

_SKETCH = 8  # random directions, which keep distances well enough to tell a near-duplicate
_CELL = 1e-3  # standard deviations; rows in one cell are the same
_NEAR, _AMONG = 0.2, 16  # a near-duplicate is within this share of the distance to that neighbour
_FEW = 160  # rows; among fewer that neighbour is often of another cluster, so the share shrinks
_MAX_SEARCH = 30_000  # distinct rows; among more, only those that share a cell are grouped


def duplicate_groups(rows: Rows) -> np.ndarray:
    """For each row, the position of the first among its near-duplicates."""
    rng, n = np.random.default_rng(0), math.prod(rows.shape)
    sample = rows.sample(min(2000, 2**23 // n)).take().reshape(-1, n).astype(float)
    sample[:, np.isnan(sample).all(axis=0)] = 0
    with np.errstate(over="ignore"):  # the frame refuses such values, with a better message
        centre, spread = np.nanmean(sample, axis=0), np.nanstd(sample, axis=0)
    mix = np.eye(n) if n <= _SKETCH else rng.normal(size=(n, _SKETCH)) / math.sqrt(n)
    mix /= np.where(spread > 1e-14 * np.abs(centre), spread, 1.0)[:, None]

    def sketch(x: np.ndarray) -> np.ndarray:
        centred = x.reshape(-1, n) - centre
        centred[np.isnan(centred)] = 0  # a gap counts as the mean
        return np.asarray(np.nan_to_num(centred @ mix).clip(-1e12, 1e12))

    odd = 2 * rng.integers(2**62, size=mix.shape[1]) + 1
    cells = [np.rint(sketch(x) / _CELL).astype(np.int64) @ odd for x in rows.chunks()]
    _, first, groups = np.unique(np.concatenate(cells), return_index=True, return_inverse=True)
    if _AMONG < len(first) <= _MAX_SEARCH:
        points = np.concatenate([sketch(x) for x in rows.subset(first).chunks()])
        distances, others = KDTree(points).query(points, _AMONG + 1)
        near = _NEAR * min(len(first) / _FEW, 1)
        row, rank = np.nonzero(distances < near * distances[:, -1:])
        links = coo_array((np.ones(len(row)), (row, others[row, rank])), (len(first),) * 2)
        groups = connected_components(links, directed=False)[1][groups]
        first = np.unique(groups, return_index=True)[1]
    return np.asarray(first[groups])
