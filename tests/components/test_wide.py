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
from tfnpca._components import wide


def wide_table(count, columns, seed=0):
    mixing = np.random.default_rng(0).normal(size=(3, columns))
    noise = np.random.default_rng(seed + 1).normal(0, 0.2, (count, columns))
    return np.sin(curved(count, seed) @ mixing / 2) + noise


def error(model, x):
    return np.mean((model.inverse_transform(model.transform(x)) - x) ** 2)


def test_a_linear_fit_is_scikit_learns_without_a_square_matrix():
    x = wide_table(40, 6000)
    tracemalloc.start()
    try:
        model = NeuralPCA(max_steps=0).fit(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6000**2 * 8 / 5
    assert len(pickle.dumps(model)) < 2.5 * x.nbytes

    exact = PCA(39, svd_solver="full").fit(x)
    new = wide_table(10, 6000, seed=2)
    z = model.transform(new)
    np.testing.assert_allclose(z[:, :39], exact.transform(new), atol=1e-8)
    np.testing.assert_allclose(model.explained_variance_[:39], exact.explained_variance_)
    np.testing.assert_allclose(model.inverse_transform(z), new, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_the_randomised_axes_are_the_exact_ones(form, monkeypatch):
    monkeypatch.setattr(wide, "SETTINGS", wide.WideSettings(thin_rows=0, rank=100))
    x = np.maximum(wide_table(300, 700) - 0.8, 0)
    model = NeuralPCA(3, max_steps=0).fit(form(x))
    exact = PCA(3, svd_solver="full").fit(x)
    assert model._model.principal_axis_count == 100
    np.testing.assert_allclose(model.components_, exact.components_, atol=1e-6)
    np.testing.assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_)
    np.testing.assert_allclose(model.transform(form(x)), exact.transform(x), atol=1e-5)


@pytest.mark.slow
def test_few_rows_train_impute_and_are_served(tmp_path):
    x = wide_table(150, 1000)
    new = wide_table(100, 1000, seed=2)
    is_missing = np.random.default_rng(5).random(x.shape) < 0.1
    model = NeuralPCA(1, missing="impute", max_steps=300, random_state=0)
    model.fit(np.where(is_missing, np.nan, x))
    assert error(model, new) < 0.6 * error(PCA(1).fit(x), new)
    assert 0.3 < model.p_values(new).mean() < 0.7
    np.testing.assert_allclose(model.bijector_.inverse(new)[:, :1], model.transform(new), atol=1e-8)

    incomplete = np.where(is_missing[:100], np.nan, new)
    assert np.std((model.impute(incomplete) - new)[is_missing[:100]]) < 0.23  # the noise is 0.2

    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(served.decode_float64(served.encode_float64(new)), new, atol=1e-9)
    expected = model.score_samples(incomplete)
    np.testing.assert_allclose(served.log_prob_float64(incomplete), expected, atol=1e-5)


@pytest.mark.slow
def test_a_sparse_file_with_genes_as_rows_is_fitted_and_encoded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.maximum(np.rint(3 * wide_table(40, 400)) - 2, 0)
    scipy.io.mmwrite("g.mtx", scipy.sparse.coo_array(x.T))
    train = "train --data=g.mtx --transpose --steps=0 --components=2 --test-share=0 --output=m"
    assert main(train.split()) == 0
    assert main(["encode", "m", "g.mtx", "--transpose", "--output=z.npy"]) == 0
    expected = PCA(2, svd_solver="full").fit_transform(x)
    np.testing.assert_allclose(np.load("z.npy"), expected, atol=1e-6)
    assert load("m").n_features_in_ == 400


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((10, 250_001), {}, "limit is 250,000"),
        ((10, 5000), {"flow": "ffjord"}, "limit is 4,096"),
        ((5000, 200_000), {"n_components": 1000}, "limit is 335 components"),
    ],
)
def test_beyond_the_limits_is_refused_before_any_row_is_read(shape, options, message, monkeypatch):
    monkeypatch.setattr("tfnpca._core.rows.Rows.take", None)
    with pytest.raises(ValueError, match=message):
        NeuralPCA(**options).fit(scipy.sparse.csr_array(shape))
