"""Searches for each row's nearest rows, by Euclidean distance."""

import math

import numpy as np
from sklearn.neighbors import NearestNeighbors

_GROUP = 60_000  # more rows are searched in random groups of this size, so the time grows linearly


def nearest_rows(x: np.ndarray, count: int) -> np.ndarray:
    """`[rows, at most count]`: the positions of the nearest other rows, the nearest first."""
    shuffled = np.random.default_rng(0).permutation(len(x))
    groups = np.array_split(shuffled, math.ceil(len(x) / _GROUP))
    count = min(count, len(groups[-1]) - 1)  # the last group is the smallest
    neighbors = np.empty((len(x), count), np.int32)
    for group in map(np.sort, groups):
        search = NearestNeighbors(n_neighbors=count).fit(x[group])
        neighbors[group] = group[search.kneighbors(return_distance=False)]
    return neighbors


def nearest_among(known: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    """`[len(x), at most count]`: the positions of the `known` rows nearest to each row of `x`."""
    search = NearestNeighbors(n_neighbors=min(count, len(known))).fit(known)
    return np.asarray(search.kneighbors(x, return_distance=False))
