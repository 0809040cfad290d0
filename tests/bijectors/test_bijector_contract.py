"""One contract for every bijector, checked against autodiff and TensorFlow's own saving."""

import copy

import numpy as np
import pytest
import tensorflow as tf
from helpers import shaken
from scipy.stats import ortho_group

from tfnpca import BatchNormBijector, PCABijector
from tfnpca._core.specs import from_json, mapped, to_json
from tfnpca._layers.architectures import multiscale
from tfnpca._layers.base import Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.networks import Dense
from tfnpca._layers.tables import Autoencoder
from tfnpca._saving.legacy import flows as old_flows
from tfnpca._saving.legacy.initializer import OldInitializer
from tfnpca._saving.legacy.marginal import Marginal
from tfnpca._training.pca_block import householder
from tfnpca.bijectors._from_layers import as_bijector

N = 16
AXES = ortho_group.rvs(N, random_state=0)
X = np.random.default_rng(0).normal(0, 1.5, (3, N))

OLD_LAYERS = {
    "marginal": Marginal(N),
    "pixels": Stack(old_flows.pixel_layers((4, 4, 1), 8, couplings=2)[1:]),
    "subspace": old_flows.subspace(N, 4, 8, old_flows.ordered_couplings(4, 8, 2, 0, 1.0)),
}
LAYERS = OLD_LAYERS | {
    "couplings": old_flows.ordered_couplings(N, 8, 2, 1, 1.5),  # two affine ones and a spline
    "multiscale": multiscale((4, 4, 1), levels=2, couplings=1, hidden=8, blocks=1, bins=2),
    "autoencoder": Autoencoder(3, N, Dense(8, layers=3)),
    "one_component": Autoencoder(1, N, Dense(8)),
    "continuous": ContinuousFlow(N, hidden=8, steps=12),
}
NAMES = ["pca", "batch_norm", *LAYERS]


def weights_of(layer, seed=0):
    start = OldInitializer(
        np.random.default_rng(seed),
        spread=np.linspace(2, 1, N),
        read=AXES[:, :4] / 2,
        write=2 * AXES[:, :4].T,
        knots=np.linspace(-2, 2, 12)[:, None] + np.zeros(N),
    )
    size = 0.02 if isinstance(layer, Marginal) else 0.1
    return shaken(layer.init(start), size / (1 + seed))


def make(name, seed=0):
    if name == "pca":
        return PCABijector(tf.Variable(ortho_group.rvs(N, random_state=seed)))
    if name == "batch_norm":
        moments = np.random.default_rng(seed).uniform(0.5, 2, (3, N))
        return BatchNormBijector(*map(tf.Variable, moments))
    weights = weights_of(LAYERS[name], seed)
    variables = mapped(lambda w: tf.Variable(w, trainable=w.dtype == "f4"), weights)
    return as_bijector(LAYERS[name], variables, None)


@pytest.mark.parametrize("name", NAMES)
def test_it_inverts_and_its_log_det_is_that_of_autodiff(name):
    bijector = make(name)
    # Each row once for each output, so that one backward pass gives whole Jacobians.
    copies = tf.repeat(X, N, axis=0)
    with tf.GradientTape() as tape:
        tape.watch(copies)
        outputs = bijector.inverse(copies)
    jacobians = tape.gradient(outputs, copies, tf.tile(tf.eye(N, dtype=tf.float64), [len(X), 1]))
    _, expected = np.linalg.slogdet(np.reshape(jacobians, (len(X), N, N)))

    z = outputs.numpy()[::N]
    assert np.abs(z - X).max() > 0.05
    np.testing.assert_allclose(bijector.forward(tf.constant(z)), X, atol=1e-4)
    np.testing.assert_allclose(bijector.inverse_log_det_jacobian(X, 1), expected, atol=1e-4)
    np.testing.assert_allclose(-bijector.forward_log_det_jacobian(z, 1), expected, atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_every_trainable_variable_gets_a_gradient(name):
    bijector = make(name)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sin(bijector.inverse(X)))
        loss += tf.reduce_sum(bijector.inverse_log_det_jacobian(X, 1))
    gradients = tape.gradient(loss, bijector.trainable_variables)
    assert gradients
    for gradient in gradients:
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_is_equal_and_a_deep_copy_has_its_own_variables(name):
    bijector = make(name)
    assert bijector == bijector.copy()
    assert hash(bijector) == hash(bijector.copy())
    assert bijector != make(name, seed=1)

    deep = copy.deepcopy(bijector)
    assert set(map(id, deep.trainable_variables)).isdisjoint(map(id, bijector.trainable_variables))
    np.testing.assert_allclose(deep.inverse(X), bijector.inverse(X), atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_restores_it(name, tmp_path):
    bijector = make(name)
    other = make(name, seed=1)
    z = bijector.inverse(X)
    assert np.abs(other.inverse(X) - z).max() > 0.01
    path = tf.train.Checkpoint(bijector=bijector).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(bijector=other).read(path).assert_consumed()
    np.testing.assert_allclose(other.inverse(X), z, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_holds_it(name, tmp_path):
    bijector = make(name)
    module = tf.Module()
    module.bijector = bijector
    rows = tf.TensorSpec([None, N], tf.float64)
    module.encode = tf.function(lambda x: bijector.inverse(x), [rows], autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(loaded.encode(X), bijector.inverse(X), atol=1e-5)


@pytest.mark.parametrize("name", [*OLD_LAYERS, "couplings"])
def test_numpy_runs_an_old_layer_as_its_bijector_does(name):
    layer = from_json(to_json(LAYERS[name]))
    w = mapped(np.float64, weights_of(layer))
    z, log_det = layer.inverse_and_log_det(np, w, X)
    np.testing.assert_allclose(z, make(name).inverse(X), atol=1e-10)
    np.testing.assert_allclose(log_det, make(name).inverse_log_det_jacobian(X, 1), atol=1e-10)
    np.testing.assert_allclose(layer.forward(np, w, z), X, atol=1e-10)


def test_householder_is_the_product_of_its_reflections_and_block_diagonal():
    vectors = np.random.default_rng(0).normal(size=(5, 5))
    product = np.eye(5)
    for v in vectors.T:
        product = product @ (np.eye(5) - 2 * np.outer(v, v) / (v @ v))
    rotation = householder({"0": vectors, "1": vectors}, tf.float64)
    np.testing.assert_allclose(rotation, np.kron(np.eye(2), product), atol=1e-10)
