"""The test rows that a command holds out of a file."""

import numpy as np
import pytest

from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows
from tfnpca._io.dataset import seeded_split


@pytest.mark.parametrize("jitter", [0, 1e-6, 0.01])
@pytest.mark.parametrize("columns", [3, 40])
def test_near_duplicates_stay_on_one_side_of_the_test_split(jitter, columns):
    rng = np.random.default_rng(0)
    origin = rng.permutation(np.arange(1000) % 250)
    x = rng.normal(size=(250, columns))[origin] + jitter * rng.normal(size=(1000, columns))
    train, test = seeded_split(x)
    assert 180 <= len(test) <= 200
    assert not set(origin[train.index]) & set(origin[test.index])
    assert len(set(duplicate_groups(Rows.of(x)))) > 220


def test_rows_without_near_duplicates_keep_the_split_of_earlier_releases():
    x = np.random.default_rng(0).normal(size=(500, 20))
    expected = np.sort(np.random.default_rng(0).permutation(500)[:100])
    np.testing.assert_array_equal(seeded_split(x)[1].index, expected)
