"""Wide and sparse tables."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tensorflow as tf
from helpers import curved
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA, load
from tfnpca.__main__ import main
from tfnpca._components import wide as decomposition
from tfnpca._layers.wide import Reflections


def wide(count, columns, seed=0):
    mixed = np.sin(curved(count, seed) @ np.random.default_rng(0).normal(size=(3, columns)) / 2)
    return mixed + np.random.default_rng(seed + 1).normal(0, 0.2, mixed.shape)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("kind", ["random", "already in place"])
def test_reflections_are_orthogonal_and_lead_with_their_axes(kind, dtype):
    axes = np.eye(9, 3) * [1, -1, 1]
    if kind == "random":
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 3)))[0]
    w = {name: value.astype(float) for name, value in Reflections.onto(axes.copy(), dtype).items()}
    matrix = Reflections().inverse_and_log_det(np, w, np.eye(9))[0]
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(9), atol=1e-14)
    np.testing.assert_allclose(matrix[:, :3], axes, atol=1e-6)
    np.testing.assert_allclose(Reflections().forward(np, w, np.eye(5)), matrix[:, :5].T, atol=1e-14)


def test_a_linear_fit_is_scikit_learns_without_a_square_matrix():
    x, new = wide(40, 6000), wide(10, 6000, 2)
    tracemalloc.start()
    model = NeuralPCA(max_steps=0).fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 5 and len(pickle.dumps(model)) < 2.5 * x.nbytes
    exact, z = PCA(39, svd_solver="full").fit(x), model.transform(new)
    np.testing.assert_allclose(z[:, :39], exact.transform(new), atol=1e-8)
    np.testing.assert_allclose(model.explained_variance_[:39], exact.explained_variance_)
    np.testing.assert_allclose(model.inverse_transform(z), new, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_the_randomised_axes_are_the_exact_ones(form, monkeypatch):
    monkeypatch.setattr(decomposition, "_MAX_THIN_ROWS", 0)
    x = np.maximum(wide(300, 700) - 0.8, 0)
    model, exact = NeuralPCA(3, max_steps=0).fit(form(x)), PCA(3, svd_solver="full").fit(x)
    assert model._model.ordered == 128
    np.testing.assert_allclose(model.components_, exact.components_, atol=1e-6)
    np.testing.assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_)
    np.testing.assert_allclose(model.transform(form(x)), exact.transform(x), atol=1e-5)


def test_few_rows_train_fill_gaps_and_are_served(tmp_path):
    x, new = wide(150, 1000), wide(100, 1000, 2)
    gaps = np.random.default_rng(5).random(x.shape) < 0.1
    options = {"missing": "impute", "max_steps": 300, "random_state": 0}
    model, linear = NeuralPCA(1, **options).fit(np.where(gaps, np.nan, x)), PCA(1).fit(x)
    errors = [np.mean((m.inverse_transform(m.transform(new)) - new) ** 2) for m in (model, linear)]
    assert errors[0] < 0.6 * errors[1]
    gappy = np.where(gaps[:100], np.nan, new)
    assert np.std((model.impute(gappy) - new)[gaps[:100]]) < 0.23  # the noise is 0.2
    assert 0.3 < model.p_values(new).mean() < 0.7
    model.save(tmp_path / "m")
    served = tf.saved_model.load(str(tmp_path / "m"))
    np.testing.assert_allclose(served.decode_float64(served.encode_float64(new)), new, atol=1e-9)
    np.testing.assert_allclose(
        served.log_prob_float64(gappy), model.score_samples(gappy), atol=1e-5
    )
    np.testing.assert_allclose(model.bijector_.inverse(new)[:, :1], model.transform(new), atol=1e-8)


def test_a_sparse_file_with_genes_as_rows_is_fitted_and_encoded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.maximum(np.rint(3 * wide(40, 400)) - 2, 0)
    scipy.io.mmwrite("g.mtx", scipy.sparse.coo_array(x.T))
    train = "train --data=g.mtx --transpose --steps=0 --components=2 --test-share=0 --output=m"
    assert (
        main(train.split()) == main(["encode", "m", "g.mtx", "--transpose", "--output=z.npy"]) == 0
    )
    np.testing.assert_allclose(
        np.load("z.npy"), PCA(2, svd_solver="full").fit_transform(x), atol=1e-6
    )
    assert load("m").n_features_in_ == 400


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((10, 250_001), {}, "limit is 250,000"),
        ((10, 5000), {"flow": "ffjord"}, "limit is 4,096"),
        ((5000, 200_000), {"n_components": 1000}, "limit is 335 components"),
    ],
)
def test_beyond_the_limits_is_refused_at_once(shape, options, message, monkeypatch):
    monkeypatch.setattr("tfnpca._core.rows.Rows.take", None)
    with pytest.raises(ValueError, match=message):
        NeuralPCA(**options).fit(scipy.sparse.csr_array(shape))
