"""The streaming moments and the eigenvectors, against NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy.stats import hmean
from sklearn.decomposition import PCA

from tfnpca._core.statistics import Moments, distance_to_span, nearest_rotation, principal_axes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 4)) @ RNG.normal(size=(4, 4))


@pytest.mark.parametrize("diagonal", [False, True])
def test_moments_of_uneven_chunks_on_a_large_offset_are_numpys(diagonal):
    moments = Moments(4, diagonal=diagonal)
    for chunk in np.split(X + 1e9, [1, 30]):
        moments.add(chunk)
    np.testing.assert_allclose(moments.mean - 1e9, X.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(moments.variance, X.var(axis=0), rtol=1e-6)
    if not diagonal:
        np.testing.assert_allclose(moments.covariance, np.cov(X.T, bias=True), atol=1e-6)


def test_the_principal_axes_are_scikit_learns():
    values, axes = principal_axes(np.cov(X.T))
    pca = PCA().fit(X)
    np.testing.assert_allclose(values, pca.explained_variance_)
    np.testing.assert_allclose(axes.T, pca.components_, atol=1e-10)


def test_small_eigenvalues_survive_columns_of_very_different_scales():
    scales = np.array([1e-9, 1e9, 1.0, 1e-4])
    values, _ = principal_axes(np.cov((X * scales).T))
    log_det = np.linalg.slogdet(np.cov(X.T))[1] + 2 * np.log(scales).sum()
    assert np.log(values).sum() == pytest.approx(log_det, abs=1e-8)


def test_the_distance_to_the_span_of_the_other_rows_is_that_of_least_squares():
    x = np.random.default_rng(1).normal(size=(6, 20))
    squared_distances = []
    for i, row in enumerate(x):
        origin, *others = np.delete(x, i, axis=0)
        _, residual, _, _ = np.linalg.lstsq((others - origin).T, row - origin)
        squared_distances.append(residual[0])
    variances = np.linalg.eigvalsh(np.cov(x.T, bias=True))[-5:]
    assert distance_to_span(variances) == pytest.approx(hmean(squared_distances))


def test_the_nearest_rotation_is_never_a_reflection():
    np.testing.assert_allclose(nearest_rotation(np.diag([3.0, 2, -1])), np.eye(3), atol=1e-12)
