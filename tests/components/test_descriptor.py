"""The label-free description of images that guides the default recipe."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from tfnpca._components.images.descriptor import describe, most_alike
from tfnpca._core.rows import Rows
from tfnpca._layers.scaler import ColumnStatistics


def described(x):
    rows = Rows.of(x)
    return np.asarray(describe(rows, ColumnStatistics(rows.shape).add(rows), "patches"))


def test_neighbours_share_a_texture_that_pixels_do_not_reveal():
    rng = np.random.default_rng(0)
    upright, phase = np.arange(300) % 2 == 0, rng.uniform(0, 2 * np.pi, (300, 1, 1))
    rows, columns = np.indices((12, 12))
    waves = np.sin(2 * np.where(upright[:, None, None], columns, rows) + phase)
    shading = rng.uniform(40, 200, (300, 2, 2)).repeat(6, 1).repeat(6, 2)
    x = (shading + 8 * waves)[..., None].astype(np.uint8)
    by_pixels = NearestNeighbors(n_neighbors=10).fit(x.reshape(300, -1)).kneighbors()[1]
    assert np.mean(upright[by_pixels] == upright[:, None]) < 0.65
    assert np.mean(upright[most_alike(described(x))] == upright[:, None]) > 0.9


def test_most_alike_go_by_the_cosine_and_leave_the_row_itself_out():
    x = np.random.default_rng(0).normal(size=(600, 8)).astype("f4")
    expected = np.argsort(cdist(x, x, "cosine"))[:, 1:11]
    np.testing.assert_array_equal(np.sort(most_alike(x)), np.sort(expected))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 1), (2, 2, 3), (21, 20, 1)], ids=str)
@pytest.mark.parametrize("levels", [1, 256], ids=["blank", "noise"])
def test_any_images_get_a_finite_descriptor(shape, levels):
    found = described(np.random.default_rng(0).integers(levels, size=(120, *shape)))
    assert found.var(axis=0).sum() == pytest.approx(float(levels > 1), abs=0.02)
