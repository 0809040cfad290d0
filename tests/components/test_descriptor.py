"""The descriptor of images, which guides their components without labels."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from tfnpca._components.images.descriptor import describe, most_alike
from tfnpca._core.rows import Rows
from tfnpca._layers.scaler import ColumnStatistics


def descriptors(x):
    rows = Rows.of(x)
    return np.asarray(describe(rows, ColumnStatistics(rows.shape).add(rows)))


def test_neighbors_share_a_texture_that_pixels_do_not_reveal():
    rng = np.random.default_rng(0)
    is_upright = np.arange(300) % 2 == 0
    phase = rng.uniform(0, 2 * np.pi, (300, 1, 1))
    rows, columns = np.indices((12, 12))
    stripes = np.sin(2 * np.where(is_upright[:, None, None], columns, rows) + phase)
    shading = rng.uniform(40, 200, (300, 2, 2)).repeat(6, 1).repeat(6, 2)
    x = (shading + 8 * stripes)[..., None].astype(np.uint8)

    by_pixels = NearestNeighbors(n_neighbors=10).fit(x.reshape(300, -1)).kneighbors()[1]
    assert np.mean(is_upright[by_pixels] == is_upright[:, None]) < 0.65
    assert np.mean(is_upright[most_alike(descriptors(x))] == is_upright[:, None]) > 0.9


def test_most_alike_go_by_the_cosine_and_leave_the_row_itself_out():
    x = np.random.default_rng(0).normal(size=(600, 8)).astype("f4")
    expected = np.argsort(cdist(x, x, "cosine"))[:, 1:11]
    np.testing.assert_array_equal(np.sort(most_alike(x)), np.sort(expected))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 1), (2, 2, 3), (21, 20, 1)], ids=str)
@pytest.mark.parametrize(("levels", "variance"), [(1, 0), (256, 1)], ids=["blank", "noise"])
def test_any_images_get_a_finite_descriptor(shape, levels, variance):
    x = np.random.default_rng(0).integers(levels, size=(120, *shape))
    assert descriptors(x).var(axis=0).sum() == pytest.approx(variance, abs=0.02)
