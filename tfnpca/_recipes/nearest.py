"""Each row's nearest rows, in a time that grows in step with their number."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

_CELL, _PROBES = 1000, 8  # a row is compared with the rows of this many cells, of about this size


def nearest(x: np.ndarray, count: int) -> np.ndarray:
    """`[rows, count]`: the positions of the nearest other rows, the nearest first.

    It is exact up to 8,000 rows. More are sorted into cells by k-means, and each row looks only in
    the cells that are nearest to it.
    """
    cells = -(-len(x) // max(_CELL, 4 * count))
    if cells <= _PROBES:
        return np.asarray(NearestNeighbors(n_neighbors=count).fit(x).kneighbors()[1], np.int32)
    sample = x[np.random.default_rng(0).choice(len(x), 30 * cells, replace=False)]
    centres = KMeans(cells, init="random", n_init=1, max_iter=5, random_state=0).fit(sample)
    probed = NearestNeighbors(n_neighbors=_PROBES).fit(centres.cluster_centers_).kneighbors(x)[1]
    homes, visits = (_by_cell(part.ravel(), cells) for part in (probed[:, 0], probed))

    found = np.repeat(np.arange(len(x), dtype=np.int32)[:, None], count, axis=1)
    distances = np.full(found.shape, np.inf, np.float32)
    for members, visit in zip(homes, visits, strict=True):
        if not len(members):
            continue
        asking = visit // _PROBES
        search = NearestNeighbors(n_neighbors=min(count + 1, len(members))).fit(x[members])
        apart, places = search.kneighbors(x[asking])
        apart[members[places] == asking[:, None]] = np.inf
        apart = np.hstack([distances[asking], apart])
        best = np.argsort(apart, axis=1, kind="stable")[:, :count]
        distances[asking] = np.take_along_axis(apart, best, 1)
        found[asking] = np.take_along_axis(np.hstack([found[asking], members[places]]), best, 1)
    return found


def _by_cell(cell: np.ndarray, cells: int) -> list[np.ndarray]:
    """For each cell, the positions that name it."""
    return np.split(
        np.argsort(cell, kind="stable"), np.bincount(cell, minlength=cells).cumsum()[:-1]
    )
