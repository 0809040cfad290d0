"""The mean of the batches' rotations, which the paper freezes after training."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tfnpca._training.pca_block import mean_rotation


def test_the_mean_rotation_is_scipys_whatever_the_signs():
    centre = Rotation.from_rotvec([0.0, 0.0, np.pi / 4])  # where the sign convention flips
    around = centre * Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.1, (30, 3)))
    covariances = [axes @ np.diag([3.0, 2, 1]) @ axes.T for axes in around.as_matrix()]
    mean = mean_rotation(lambda: iter(covariances))
    assert np.linalg.det(mean) == pytest.approx(1)
    np.testing.assert_allclose(np.abs(mean.T @ around.mean().as_matrix()), np.eye(3), atol=1e-8)
