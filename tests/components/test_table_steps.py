"""The steps that fit a table's components, each on its own."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_data, make_stage, shaken, sheet, tiny_fitter
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from tfnpca import NeuralPCA
from tfnpca._components.tables.autoencoder import new_autoencoder
from tfnpca._components.tables.batches import PerturbedBatches, plain_pairs
from tfnpca._components.tables.finishing import build_components
from tfnpca._components.tables.nonlinear import read_samples
from tfnpca._components.tables.regressions import _ridge_path, fit_regressions
from tfnpca._components.tables.scoring import Scorer
from tfnpca._core.errors import TrainingError
from tfnpca._core.rows import Rows
from tfnpca._training.losses.base import LossTerm

X = sheet(800)


@pytest.fixture(scope="module")
def data():
    return make_data(tiny_fitter(X, components=1), Rows.of(X))


@pytest.fixture(scope="module")
def untrained(data):
    return new_autoencoder(data.linear, data.eigenvalues, rank=8, components=1, tail=0.3, seed=0)


def regressed(z):
    folds = np.arange(len(z)) % 5
    return fit_regressions(z - z.mean(axis=0), folds, first_size=1, first_target=0, seed=0)


def test_the_ridge_path_is_scikit_learns():
    x, y = np.split(np.random.default_rng(0).normal(size=(50, 8)), [5], axis=1)
    penalties = np.array([0.1, 30.0])
    for penalty, slopes in zip(penalties, _ridge_path(x.T @ x, x.T @ y, penalties), strict=True):
        expected = Ridge(penalty, fit_intercept=False).fit(x, y).coef_.T
        np.testing.assert_allclose(slopes, expected, atol=1e-10)


def test_regressions_remove_what_can_be_predicted_and_invert():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    z = np.c_[3 * a, 2 * b, a * b + 0.1 * noise]
    stack, weights, residuals = regressed(z)
    assert residuals[:, 2].std() < 0.3 * z[:, 2].std()
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-10)
    np.testing.assert_allclose(stack.forward(np, weights, residuals), z - z.mean(0), atol=1e-10)
    # With one component kept, the regression on two must predict nothing.
    assert np.abs(stack.forward(np, weights, residuals * [1, 0, 0])[:, 2]).mean() < 0.1


def test_independent_columns_get_no_regression():
    assert not regressed(np.random.default_rng(0).normal(size=(500, 9))).stack.layers


def test_a_maps_batch_pairs_each_row_with_a_neighbor():
    x = np.c_[np.arange(2000.0), np.random.default_rng(0).normal(0, 0.1, (2000, 3))]
    batch = PerturbedBatches(x, code_size=2, neighbors=4).draw(np.random.default_rng(0), 200, 1.0)
    first, second = batch["clean"].reshape(2, 100, 4)[:, : plain_pairs(200), 0]
    assert np.abs(first - second).max() < 6
    assert first.std() > 400
    assert set(batch["kept"]) == {1, 2, 3}


@pytest.mark.parametrize("neighbors", [None, 10], ids=["table", "map"])
def test_an_untrained_autoencoder_scores_as_pca_and_a_shaken_one_worse(data, untrained, neighbors):
    x = read_samples(data, untrained, rank=8).all_rows.for_autoencoder(untrained)
    scorer = Scorer(x, x[:200], np.zeros(200), neighbors)
    score = scorer(untrained)
    assert score.error_ratio == pytest.approx(1)
    assert not score.comparison.is_accepted

    score = scorer(untrained.with_weights(shaken(untrained.weights, 0.3)))
    assert score.error_ratio > 1.2
    assert score.comparison.gain < 0


def test_beyond_the_coordinates_that_it_reads_even_a_bad_flow_cannot_lose_to_pca(data, untrained):
    flow = untrained.with_weights(shaken(untrained.weights, 0.3))
    model = build_components(read_samples(data, flow, rank=8).all_rows, flow, seed=0).model
    z = model.encode(X)

    def error_over_pca(k):
        pca = PCA(k).fit(X)
        linear_error = np.mean((pca.inverse_transform(pca.transform(X)) - X) ** 2)
        return np.mean((model.decode(z[:, :k]) - X) ** 2) / linear_error

    assert 1 < flow.width < 6
    assert error_over_pca(1) > 1.5
    assert max(error_over_pca(k) for k in range(flow.width, 8)) < 1.001


def test_a_short_fit_that_diverges_says_so():
    with pytest.raises(TrainingError, match="not finite"):
        NeuralPCA(2, learning_rate=1e12, max_steps=30, random_state=0).fit(X[:300])


def test_a_terms_draws_join_the_batch_and_change_nothing_else():
    class Drawing(LossTerm):
        name = "drawing"

        def draw(self, rng, size):
            return {"coin": rng.random(size)}

    stage = make_stage(X)
    before = stage.batch(3)
    stage.objective = replace(stage.objective, terms=(Drawing(), *stage.objective.terms))
    after = stage.batch(3)
    assert len(after["coin"]) == len(after["clean"])
    assert not np.array_equal(after["coin"], stage.batch(4)["coin"])
    for name, array in before.items():
        np.testing.assert_array_equal(after[name], array)
