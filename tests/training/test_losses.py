"""Each loss term: its sign, and its value against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import log_softmax
from scipy.stats import multivariate_normal, norm, ortho_group
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from tfnpca._components.linear_autoencoder.gradient import DescentSettings, gradient
from tfnpca._components.linear_autoencoder.network import orthogonality_penalty
from tfnpca._core.specs import mapped
from tfnpca._core.statistics import tail_sums
from tfnpca._training.losses.base import DataStatistics, Encoded
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.losses.distances import Distances
from tfnpca._training.losses.likelihood import Likelihood
from tfnpca._training.losses.neighbors import Neighbors
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.losses.whiteness import Whiteness

ROWS = 128
FEATURES = 10


def paired_rows():
    """Centred and correlated. Row i + 64 is a neighbour of row i."""
    rng = np.random.default_rng(0)
    anchors = rng.normal(size=(ROWS // 2, FEATURES))
    x = np.concatenate([anchors, anchors + rng.normal(0, 0.3, anchors.shape)])
    x = x @ rng.normal(size=(FEATURES, FEATURES))
    return x - x.mean(axis=0)


X = paired_rows()
AXES = PCA().fit(X).components_.T
Z = X @ AXES
SPREAD = Z.std(axis=0)
DESCRIPTORS = np.tanh(X[:, :3]) - np.tanh(X[:, :3]).mean(axis=0)
ONES = np.ones(FEATURES)
STATISTICS = DataStatistics(ONES, ONES, tail_sums(SPREAD**2), descriptor_size=3)


def tensors(tree):
    return mapped(lambda x: tf.constant(x, tf.float32 if x.dtype.kind == "f" else None), tree)


def encoded(z=Z, k=3):
    """The batch under linear PCA, or with other components `z` in the place of PCA's."""
    log_prob = norm(scale=SPREAD).logpdf(z).sum(axis=1)
    values = tensors({"z": z, "whitened": z / SPREAD, "log_prob": log_prob})
    batch = tensors({"clean": X, "descriptors": DESCRIPTORS, "kept": np.full(ROWS, k, np.int32)})

    def decode(leading):
        return leading @ AXES.T[: leading.shape[1]].astype(np.float32)

    return Encoded(decode=decode, batch_size=ROWS, batch=batch, **values)


def settled_state(term, batch, statistics=STATISTICS):
    state = tensors(term.initial_state(statistics))
    for _ in range(200):
        state |= term.next_state(batch, state)
    return state


def mean_loss(term, batch):
    return float(np.mean(term(batch, settled_state(term, batch))))


def shuffled(z):
    return np.random.default_rng(0).permutation(z)


def correlated(z):
    return (z / SPREAD + z[:, :1] / SPREAD[0]) / np.sqrt(2) * SPREAD


@pytest.mark.parametrize(
    ("term", "worse"),
    [
        pytest.param(Likelihood(), 2 * Z, id="likelihood: codes far out in the Gaussian"),
        pytest.param(Reconstruction(max_k=5), -Z, id="reconstruction: codes of other rows"),
        pytest.param(Distances(code_size=5), shuffled(Z), id="distances: rows moved apart"),
        pytest.param(Neighbors(), shuffled(Z), id="neighbours: pairs moved apart"),
        pytest.param(Descriptor(), shuffled(Z), id="descriptor: codes that cannot predict it"),
        pytest.param(Whiteness(), correlated(Z), id="whiteness: correlated codes"),
        pytest.param(Whiteness(), Z + SPREAD, id="whiteness: codes off centre"),
    ],
)
def test_a_term_is_lower_for_better_components(term, worse):
    """This fails if a term's sign is wrong. Give a new term a line above."""
    assert mean_loss(term, encoded()) < mean_loss(term, encoded(worse)) - 0.1


def test_the_orthogonality_penalty_is_lowest_for_orthonormal_vectors():
    orthonormal = ortho_group.rvs(5, random_state=0)[:, :3]
    assert float(orthogonality_penalty(orthonormal)) == pytest.approx(0, abs=1e-10)
    assert float(orthogonality_penalty(orthonormal[:, [0, 0, 1]])) == pytest.approx(2)


def test_likelihood_is_scipys_in_the_datas_own_units():
    unit = np.linspace(0.5, 20, FEATURES)
    data = X * unit
    expected = -multivariate_normal(cov=np.cov(data.T, bias=True)).logpdf(data) / FEATURES
    state = tensors(Likelihood().initial_state(STATISTICS._replace(unit=unit)))
    np.testing.assert_allclose(Likelihood()(encoded(), state), expected, rtol=1e-4)


@pytest.mark.parametrize("k", [1, 5])
def test_reconstruction_is_one_on_average_for_linear_pca(k):
    assert mean_loss(Reconstruction(max_k=5), encoded(k=k)) == pytest.approx(1, rel=1e-4)


def shares_of_each_k(term):
    ks = term.draw(np.random.default_rng(0), 20_000)["kept"]
    return np.bincount(ks)[1:] / len(ks)


def test_k_is_log_uniform_but_for_the_favoured_share():
    log_uniform = np.diff(np.log(np.arange(1, 7))) / np.log(6)
    shares = shares_of_each_k(Reconstruction(max_k=5, favoured_share=0.5))
    np.testing.assert_allclose(shares, log_uniform / 2 + [0, 0, 0, 0, 0.5], atol=0.01)

    shares = shares_of_each_k(Reconstruction(max_k=9, offset=4, favoured_share=0.5, favoured_k=3))
    assert len(shares) == 9
    assert 0.5 < shares[2] < 0.6


def test_the_first_ks_get_their_shares_and_the_others_what_is_left():
    third = np.log(5 / 4) / np.log(6 / 4) / 2  # of the draws from 4 to 6
    shares = shares_of_each_k(Reconstruction(max_k=4, offset=1, first_shares=(0.1, 0.4)))
    np.testing.assert_allclose(shares, [0.1, 0.4, third, 0.5 - third], atol=0.01)
    assert shares_of_each_k(Reconstruction(max_k=1, first_shares=(0.1, 0.4))).tolist() == [1]


def test_distances_is_the_stress_of_the_first_quarter_over_pcas_error():
    stress = np.mean(squareform(pdist(Z[:32, :2]) - pdist(X[:32])) ** 2)
    pca = PCA(2).fit(X)
    error = np.mean(np.sum((pca.inverse_transform(pca.transform(X)) - X) ** 2, axis=1))
    assert mean_loss(Distances(code_size=2), encoded()) == pytest.approx(stress / error, rel=1e-2)


def test_descriptor_is_the_error_of_least_squares_once_its_state_has_settled():
    errors = []
    for k in (2, 4, 4, 10):
        predicted = LinearRegression().fit(Z[:, :k], DESCRIPTORS).predict(Z[:, :k])
        errors.append(np.square(predicted - DESCRIPTORS).sum(axis=1))
    term = Descriptor(ks=(2, 4, 4, 16))
    losses = term(encoded(), settled_state(term, encoded()))
    np.testing.assert_allclose(losses, np.mean(errors, axis=0), rtol=1e-2, atol=1e-3)


def test_neighbors_is_the_cross_entropy_of_finding_each_partner():
    losses = []
    for k in (8, 10):
        codes = (Z / SPREAD)[:, :k] * np.arange(1, k + 1) ** -0.125
        codes /= np.sqrt(np.square(codes).sum(axis=1).mean())
        similarity = (1 + cdist(codes[:64], codes[64:], "sqeuclidean") / 0.5) ** -2
        losses.append(-np.diag(log_softmax(np.log(similarity), axis=1)).mean())
    term = Neighbors(ks=(8, 16), bandwidth=0.5, sharpness=2)
    assert mean_loss(term, encoded()) == pytest.approx(np.mean(losses), rel=1e-4)


def test_whiteness_is_on_average_the_weighted_distance_from_the_identity():
    mixing = np.eye(FEATURES) + 0.2 * np.tri(FEATURES)
    mean = np.linspace(-0.5, 0.5, FEATURES)
    moments = np.outer(np.r_[1, mean], np.r_[1, mean]) + np.pad(mixing.T @ mixing, (1, 0))
    weights = np.r_[1, 1:11] ** -0.5
    expected = weights @ np.square(moments - np.eye(11)) @ weights

    draws = np.random.default_rng(0).normal(size=(200, ROWS, FEATURES)) @ mixing + mean
    estimates = [Whiteness()(encoded(z * SPREAD), {}) for z in draws]
    assert np.mean(estimates) == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("orthogonal", [False, True])
def test_a_step_against_the_linear_autoencoders_gradient_lowers_its_error(orthogonal):
    """On rows of zeros only the penalty acts, and it brings the vectors closer to orthonormal."""

    def distance(kernel):
        if orthogonal:
            return np.linalg.norm(kernel.T @ kernel - np.eye(3))
        return np.linalg.norm(X @ kernel @ kernel.T - X)

    settings = DescentSettings(
        True, orthogonal, False, False, False, batch_size=ROWS, max_epochs=1, tol=0
    )
    kernels = np.random.default_rng(0).normal(size=(1, FEATURES, 3))
    x = np.zeros_like(X) if orthogonal else X
    direction, _ = gradient(settings, tf.constant(x), tf.constant(kernels), np.ones(3), 1.0)
    assert distance(kernels[0] - 1e-5 * direction[0].numpy()) < distance(kernels[0])
