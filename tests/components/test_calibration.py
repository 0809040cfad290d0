"""Statistics, the choice of a checkpoint, and the solver's check."""

import numpy as np
import pytest
from helpers import curved, make_stage, shaken
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from tfnpca._components.flows.outputs import refine_solver
from tfnpca._components.selection import Scores, gain
from tfnpca._core.statistics import Moments, nearest_rotation, principal_axes
from tfnpca._layers.base import Initializer
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.graph import GraphLayer
from tfnpca._training.pca_block import mean_rotation


def test_streamed_moments_keep_a_small_spread_on_a_large_offset():
    spread = np.rint(curved(1000) * 1024) / 1024  # exactly representable beside the offset
    moments = Moments(3)
    for part in np.array_split(spread + 1e12, [1, 400]):
        moments.add(part)
    np.testing.assert_allclose(moments.covariance, np.cov(spread.T, bias=True), rtol=1e-12)


def test_small_eigenvalues_survive_scales_fifteen_orders_apart():
    correlation, scales = np.corrcoef(curved(100).T), np.array([1e-6, 1e9, 1.0])
    values, _ = principal_axes(correlation * scales * scales[:, None])
    # So far apart, each eigenvalue is a column's variance given the larger columns.
    order = [1, 2, 0]
    expected = (np.diag(np.linalg.cholesky(correlation[np.ix_(order, order)])) * scales[order]) ** 2
    np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_the_mean_rotation_is_scipys_whatever_the_signs():
    centre = Rotation.from_rotvec([0.0, 0.0, np.pi / 4])  # where the sign convention flips
    around = centre * Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.1, (30, 3)))
    found = mean_rotation(lambda: (r @ np.diag([3.0, 2, 1]) @ r.T for r in around.as_matrix()))
    assert np.linalg.det(found) == pytest.approx(1)
    np.testing.assert_allclose(np.abs(found.T @ around.mean().as_matrix()), np.eye(3), atol=1e-8)


def test_the_projection_never_gives_a_reflection():
    np.testing.assert_allclose(nearest_rotation(np.diag([3.0, 2, -1])), np.eye(3), atol=1e-12)


def test_post_hoc_pca_decorrelates_and_orders_a_baselines_codes():
    x = curved(256)
    stage = make_stage(x, recipe="paper", variant="baseline", post_pca=True)
    covariance = np.cov(
        stage.data.fitter.calibrate(stage, stage.initial_variables["weights"]).encode(x).T,
        bias=True,
    )
    np.testing.assert_allclose(
        covariance, np.diag(np.linalg.eigvalsh(np.corrcoef(x.T))[::-1]), atol=1e-3
    )


@pytest.mark.parametrize(
    ("errors", "nats", "noise", "kept"),
    [
        ([0.7, 0.7], 1, 0.1, True),
        ([0.7, 0.7], -37, 0.1, False),
        ([0.5, 1.2], 1, 0.1, False),
        ([0.98, 0.98], 0, 0.5, False),
        ([0.7, np.nan], 1, 0.1, False),
    ],
    ids=["better", "worse density", "worse at one k", "within the noise", "not finite"],
)
def test_a_checkpoint_must_clearly_beat_pca(errors, nats, noise, kept):
    rng = np.random.default_rng(0)
    linear = Scores(np.ones((50, 2)), np.zeros(50), np.zeros(50))
    log_prob = rng.normal(nats, noise, 50)
    candidate = Scores(rng.normal(errors, noise, (50, 2)), log_prob, log_prob)
    assert (gain(candidate, linear, 5.0, features=4) > 0) == kept


def test_a_coarse_solver_is_refined_until_it_agrees_with_scipy():
    flow, rng = ContinuousFlow(2, hidden=8, steps=1), np.random.default_rng(0)
    w, x = shaken(flow.init(Initializer(rng)), 0.8), rng.normal(size=(20, 2))

    def velocity(time, state):
        return flow.velocity_and_trace(np, w, time, state.reshape(-1, 2))[0].ravel()

    truth = solve_ivp(velocity, (1, 0), x.ravel(), rtol=1e-7, atol=1e-7).y[:, -1]
    coarse, fine = (
        np.abs(GraphLayer(layer).inverse_and_log_det(np, w, x)[0].ravel() - truth).mean()
        for layer in (flow, *refine_solver((flow,), {"0": w}, x))
    )
    assert coarse > 0.01 and fine < 1e-3
