"""The rotation of a wide table."""

import numpy as np
import pytest

from tfnpca._layers.wide import Reflections

RANDOM_AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 3)))[0]
AXES_IN_PLACE = np.eye(9, 3) * [1, -1, 1]


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("axes", [RANDOM_AXES, AXES_IN_PLACE], ids=["random", "already in place"])
def test_reflections_are_orthogonal_and_lead_with_their_axes(axes, dtype):
    weights = Reflections.onto(axes.copy(), dtype)
    weights = {name: value.astype(float) for name, value in weights.items()}
    matrix, _ = Reflections().inverse_and_log_det(np, weights, np.eye(9))
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(9), atol=1e-14)
    np.testing.assert_allclose(matrix[:, :3], axes, atol=1e-6)
    back = Reflections().forward(np, weights, np.eye(5))
    np.testing.assert_allclose(back, matrix[:, :5].T, atol=1e-14)
