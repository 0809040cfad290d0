"""The search for each row's neighbours."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tfnpca._core import neighbors


@pytest.mark.parametrize(("group", "mean_rank"), [(1000, 3), (200, 9)])
def test_the_search_is_exact_and_stays_close_in_groups(group, mean_rank, monkeypatch):
    monkeypatch.setattr(neighbors, "_GROUP", group)
    x = np.random.default_rng(0).normal(size=(600, 4))
    all_ranks = cdist(x, x).argsort(axis=1).argsort(axis=1)
    ranks = np.take_along_axis(all_ranks, neighbors.nearest_rows(x, 5), axis=1)
    assert ranks.min() == 1
    assert (np.diff(ranks) > 0).all()
    assert ranks.mean() == pytest.approx(mean_rank, rel=0.1)
