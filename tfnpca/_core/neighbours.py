"""Each row's nearest rows."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

_GROUP = 60_000  # more rows are searched in random groups of this size, so the time grows linearly


def nearest_rows(x: np.ndarray, count: int) -> np.ndarray:
    """`[rows, at most count]`: the positions of the nearest other rows, the nearest first."""
    total = len(x)
    groups = np.array_split(np.random.default_rng(0).permutation(total), -(-total // _GROUP))
    count = min(count, len(groups[-1]) - 1)
    found = np.empty((total, count), np.int32)
    for group in map(np.sort, groups):
        search = NearestNeighbors(n_neighbors=count).fit(x[group])
        found[group] = group[search.kneighbors(return_distance=False)]
    return found


def nearest_among(known: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    """`[len(x), count]`: the positions of the `known` rows that are nearest to each row of `x`."""
    search = NearestNeighbors(n_neighbors=min(count, len(known))).fit(known)
    return np.asarray(search.kneighbors(x, return_distance=False))
