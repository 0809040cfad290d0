"""UMAP as a baseline, with its defaults."""

import numpy as np
from sklearn.neighbors import KNeighborsRegressor
from umap import UMAP

from benchmarks.baselines import Codec


def umap(x: np.ndarray, k: int) -> Codec:
    """UMAP's own inverse is impractical beyond a few components, so neighbours decode instead."""
    model = UMAP(n_components=k, random_state=0).fit(x)
    decoder = KNeighborsRegressor(n_neighbors=15).fit(model.embedding_, x)
    return Codec(model.transform, decoder.predict)


def warm_up_umap() -> None:
    """Has numba compile UMAP's exact and approximate searches, so that no timed fit does."""
    x = np.random.default_rng(0).normal(size=(300, 20))
    for approximate in (False, True):
        model = UMAP(random_state=0, force_approximation_algorithm=approximate)
        model.fit(x[:250]).transform(x[250:])
