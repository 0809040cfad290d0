"""`PCAAutoencoder` learns the axes that scikit-learn's `PCA` computes."""

import pickle

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from scipy.linalg import subspace_angles
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from tfnpca import PCAAutoencoder, load

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
DIGITS = load_digits().data
FREE = {"tied": False, "orthogonal": False, "unit_length": False, "sequential": False}


def assert_is_pca(axes, variances, x):
    exact = PCA(len(axes), svd_solver="full").fit(x)
    assert np.sum(axes * exact.components_, axis=1).min() > 0.999  # unsorted, and the same signs
    np.testing.assert_allclose(variances, exact.explained_variance_, rtol=1e-3)


@pytest.mark.slow
def test_scikit_learns_own_checks():
    results = check_estimator(PCAAutoencoder(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (DIGITS, {}),
        (DIGITS * 1e-9 + 1e-3, {"rotation_gradient": True}),
        (load_wine().data * 1e6, {}),  # its variances span seven orders of magnitude
    ],
    ids=["digits", "all at once", "wine"],
)
def test_it_learns_the_eigenvectors_in_order_without_decomposing(x, options, monkeypatch):
    with monkeypatch.context() as patch:
        for module in (np.linalg, tf.linalg):
            for name in ("eig", "eigh", "svd"):
                patch.delattr(module, name)
        model = PCAAutoencoder(8, random_state=0, **options).fit(x)
    assert_is_pca(model.components_, model.explained_variance_, x)


def test_equal_eigenvalues_give_the_right_subspace():
    white = PCA(whiten=True).fit_transform(np.random.default_rng(0).normal(size=(500, 5)))
    model = PCAAutoencoder(3, random_state=0).fit(white * [3, 3, 3, 1, 1])
    assert subspace_angles(model.components_.T, np.eye(5)[:, :3]).max() < 1e-3


def test_more_components_than_the_rank_stay_orthonormal():
    x = DIGITS[:, [0, 20, 20, 21]]
    vectors = PCAAutoencoder(4, random_state=0).fit(x).components_
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-3)


@pytest.mark.slow
def test_an_unconstrained_autoencoder_hides_the_axes_in_its_codes():
    model = PCAAutoencoder(4, random_state=0, **FREE).fit(DIGITS)
    unit = model.components_ / np.linalg.norm(model.components_, axis=1, keepdims=True)
    assert np.abs(np.sum(unit * PCA(4).fit(DIGITS).components_, axis=1)).min() < 0.9
    assert_is_pca(*model.principal_axes(DIGITS), DIGITS)


@pytest.mark.slow
def test_the_penalty_reaches_the_loss():
    vectors = (
        PCAAutoencoder(4, random_state=0, **FREE | {"orthogonal": True}).fit(DIGITS).components_
    )
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-3)


def test_it_warns_when_it_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="max_epochs=1"):
        assert not PCAAutoencoder(2, max_epochs=1, random_state=0).fit(DIGITS).converged_


def test_pickle_keras_and_savedmodel_all_give_it_back(tmp_path):
    model = PCAAutoencoder(2, standardize=True, tied=False, tol=1e-2, random_state=0).fit(DIGITS)
    z = model.transform(DIGITS)
    model.save(tmp_path / "model")
    model.model_.save(tmp_path / "model.keras")
    for copy in (pickle.loads(pickle.dumps(model)), load(tmp_path / "model")):
        np.testing.assert_array_equal(copy.transform(DIGITS), z)
        assert copy.get_params() == model.get_params()
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "model.keras")(DIGITS), model.inverse_transform(z)
    )
    served = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(
        served.decode_float64(served.encode_float64(DIGITS)[:, :1]),
        model.inverse_transform(z[:, :1]),
    )


def test_sparse_rows_give_the_axes_of_dense_ones():
    x = np.maximum(np.random.default_rng(0).normal(size=(200, 3)) * [5, 2, 1], 0)
    rows = scipy.sparse.csr_array(x)
    model = PCAAutoencoder(1, random_state=0).fit(rows)
    np.testing.assert_allclose(model.principal_axes(rows)[0], PCA(1).fit(x).components_, atol=1e-3)
