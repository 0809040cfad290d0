"""The value of each term, against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from tfnpca._core.specs import mapped
from tfnpca._core.statistics import tail_sums
from tfnpca._training.losses.base import DataStatistics, Encoded
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.losses.neighbours import Neighbours
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.losses.whiteness import Whiteness

RNG = np.random.default_rng(0)
X = RNG.normal(size=(128, 10)) @ RNG.normal(size=(10, 10))
X -= X.mean(axis=0)
AXES = PCA().fit(X).components_.T
Z = X @ AXES
SPREAD = Z.std(axis=0)


def floats(tree):
    return mapped(lambda v: tf.constant(v, tf.float32 if v.dtype.kind == "f" else None), tree)


def encoded(z=Z, **batch):
    """A batch under linear PCA."""
    batch = floats(batch | {"clean": X})
    values = floats({"z": z, "whitened": z / SPREAD})

    def decode(cut):
        return cut @ AXES.T[: cut.shape[1]].astype("f4")

    return Encoded(decode=decode, log_prob=0, batch_size=len(X), batch=batch, **values)


def test_reconstruction_is_one_on_average_for_linear_pca():
    term = Reconstruction(max_k=5, favoured_share=0.5)
    own = floats(term.initial_state(DataStatistics(np.ones(10), np.ones(10), tail_sums(SPREAD**2))))
    for k in (1, 5):
        assert np.mean(term(encoded(kept=np.full(128, k, "i4")), own)) == pytest.approx(1, rel=1e-4)
    shares = np.bincount(term.draw(RNG, 20_000)["kept"])[1:] / 20_000
    expected = np.diff(np.log(np.arange(1, 7))) / np.log(6) / 2 + [0, 0, 0, 0, 0.5]
    np.testing.assert_allclose(shares, expected, atol=0.01)


def test_edges_is_the_error_of_least_squares_once_its_state_has_settled():
    target = np.tanh(X[:, :3]) - np.tanh(X[:, :3]).mean(axis=0)
    batch, own = encoded(descriptors=target), {"cross": tf.zeros([10, 3])}
    for _ in range(200):
        own = Descriptor().next_state(batch, own, None)
    fits = (
        LinearRegression().fit(Z[:, :k], target).predict(Z[:, :k]) for k in (2, 4, 8, 10, 10, 10)
    )
    expected = np.mean([np.square(fit - target).sum(axis=1) for fit in fits], axis=0)
    np.testing.assert_allclose(Descriptor()(batch, own), expected, rtol=1e-2, atol=1e-3)


def test_neighbours_is_the_cross_entropy_of_finding_each_partner():
    losses = []
    for k in (8, 10):
        codes = (Z / SPREAD)[:, :k] * np.arange(1, k + 1) ** -0.125
        squared = cdist(codes[:64], codes[64:], "sqeuclidean") / np.square(codes).sum(1).mean()
        losses.append(-np.diag(log_softmax(-3 * np.log1p(5 * squared), axis=1)).mean())
    assert float(Neighbours()(encoded(), {})) == pytest.approx(np.mean(losses), rel=1e-4)
    assert float(Neighbours()(encoded(np.tile(Z[:64], (2, 1))), {})) < 0.2


def test_whiteness_is_on_average_the_weighted_distance_from_the_identity():
    mixing, mean = np.eye(10) + 0.2 * np.tri(10), np.linspace(-0.5, 0.5, 10)
    draws = np.random.default_rng(0).normal(size=(200, 128, 10)) @ mixing + mean
    moments = np.outer(np.r_[1, mean], np.r_[1, mean]) + np.pad(mixing.T @ mixing, (1, 0))
    weights = np.r_[1, 1:11] ** -0.5
    expected = weights @ np.square(moments - np.eye(11)) @ weights
    found = np.mean([Whiteness()(encoded(z * SPREAD), {}) for z in draws])
    assert found == pytest.approx(expected, rel=0.04)


def test_the_first_ks_get_their_shares_and_the_others_what_is_left():
    kept = Reconstruction(max_k=4, offset=1, first_shares=(0.1, 0.4)).draw(RNG, 20_000)["kept"]
    rest = np.log(5 / 4) / np.log(6 / 4) / 2  # k = 3 of the draws from 4 to 6
    np.testing.assert_allclose(
        np.bincount(kept) / 20_000, [0, 0.1, 0.4, rest, 0.5 - rest], atol=0.01
    )
    assert (
        Reconstruction(max_k=1, first_shares=(0.1, 0.4)).draw(RNG, 50)["kept"].tolist() == [1] * 50
    )


def test_half_the_rows_take_the_k_that_was_named():
    kept = Reconstruction(max_k=9, offset=4, favoured_share=0.5, favoured_k=3).draw(RNG, 2000)[
        "kept"
    ]
    assert 0.5 < np.mean(kept == 3) < 0.6 and kept.max() == 9
