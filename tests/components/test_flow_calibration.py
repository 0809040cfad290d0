"""What follows the training of a flow: PCA of its codes, and the check of its solver."""

import numpy as np
from helpers import curved, make_stage, shaken
from scipy.integrate import solve_ivp

from tfnpca._components.flows.outputs import refine_solver
from tfnpca._layers.base import Initializer
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.graph import GraphLayer


def test_post_hoc_pca_decorrelates_and_orders_a_baselines_codes():
    x = curved(256)
    stage = make_stage(x, recipe="paper", variant="baseline", post_pca=True)
    model = stage.data.fitter.build_model(stage, stage.initial_variables["weights"])
    expected = np.diag(np.linalg.eigvalsh(np.corrcoef(x.T))[::-1])
    np.testing.assert_allclose(np.cov(model.encode(x).T, bias=True), expected, atol=1e-3)


def test_a_coarse_solver_is_refined_until_it_agrees_with_scipy():
    rng = np.random.default_rng(0)
    coarse = ContinuousFlow(2, hidden=8, steps=1)
    weights = shaken(coarse.init(Initializer(rng)), 0.8)
    x = rng.normal(size=(20, 2))

    def velocity(time, state):
        return coarse.velocity_and_trace(np, weights, time, state.reshape(-1, 2))[0].ravel()

    truth = solve_ivp(velocity, (1, 0), x.ravel(), rtol=1e-7, atol=1e-7).y[:, -1]

    def error(layer):
        z, _ = GraphLayer(layer).inverse_and_log_det(np, weights, x)
        return np.abs(z.ravel() - truth).mean()

    (fine,) = refine_solver((coarse,), {"0": weights}, x)
    assert error(coarse) > 0.01
    assert error(fine) < 1e-3
