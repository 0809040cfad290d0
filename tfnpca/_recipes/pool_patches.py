"""Cuts rows into patches of near ones, and measures how each patch's rows differ from their
neighbours. A kernel of that shape lies along the data, where a round one would stick out of it.
"""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

MAX_CENTRES = 4096
FEW, MANY = 4, 16  # the counts of neighbours that are measured
_LEAST_SIZE = 8
_MAX_PATCHES, _MAX_CELLS = 128, 300_000  # the cells are those of all the patches' matrices


class Patches(NamedTuple):
    """`centres` is `[patches, size, n]`. `scatter` has `[patches, n, n]` by count of neighbours."""

    centres: np.ndarray
    scatter: dict[int, np.ndarray]

    @classmethod
    def of(cls, x: np.ndarray, shape: np.ndarray) -> "Patches":
        """Distances are whitened by the covariance `shape`. A few rows fill the last patch too."""
        x, dims = x[:MAX_CENTRES], x.shape[1]
        size = max(_LEAST_SIZE, -(-len(x) // min(_MAX_PATCHES, _MAX_CELLS // dims**2)))
        x = np.resize(x, (len(x) + -len(x) % size, dims))
        whiten = np.linalg.inv(np.linalg.cholesky(shape)).T
        x = x[_halved(x @ whiten, size)]
        distinct = np.unique(x, axis=0)
        search = NearestNeighbors(n_neighbors=min(MANY + 1, len(distinct)))
        near = search.fit(distinct @ whiten).kneighbors(x @ whiten, return_distance=False)
        steps, scatter = distinct[near] - x[:, None], {}
        for count in (FEW, MANY):  # each row found itself first
            some = steps[:, : count + 1].reshape(len(x) // size, -1, dims)
            scatter[count] = some.mT @ some / (size * count)
        return cls(x.reshape(-1, size, dims), scatter)


def _halved(x: np.ndarray, size: int) -> np.ndarray:
    """An order in which each run of `size` rows is compact: 2-means with equal halves, repeated."""
    cut = len(x) // size // 2 * size
    if not cut:
        return np.arange(len(x))
    x = x - x.mean(axis=0)
    across = np.linalg.eigh(x.T @ x)[1][:, -1]
    for _ in range(4):
        halves = np.split(np.argsort(x @ across, kind="stable"), [cut])
        across = x[halves[1]].mean(axis=0) - x[halves[0]].mean(axis=0)
    return np.concatenate([half[_halved(x[half], size)] for half in halves])
