"""One contract for every bijector, checked against autodiff."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, shake
from scipy.stats import ortho_group

from tfnpca import BatchNormBijector, PCABijector
from tfnpca._bijectors.base import Layer
from tfnpca._bijectors.householder import Householder
from tfnpca._bijectors.marginal import Marginal
from tfnpca._bijectors.spline import Monotone
from tfnpca._config import Config
from tfnpca._flows import networks
from tfnpca._flows.build import Anchors, build_flow, dense_coupling

N = 16
KEEP = np.arange(N) % 3 == 0
AXES = ortho_group.rvs(N, random_state=0)
KNOTS = np.linspace(-2, 2, 12)[:, None] + np.zeros(N)


def rng():
    return np.random.default_rng(0)


def variable(value):
    return tf.Variable(value, dtype=tf.float64)


def built(shape, leading=N, **settings):
    config = Config(**{**TINY, "subspace": leading, **settings})
    return build_flow(config, shape, Anchors(KNOTS, AXES[:, :leading] / 2, 2 * AXES[:, :leading].T))


BIJECTORS = {
    "pca": lambda: PCABijector(variable(AXES)),
    "batch_norm": lambda: BatchNormBijector(*map(variable, rng().uniform(0.5, 2, (3, N)))),
    "spline": lambda: dense_coupling(KEEP, 8, Monotone(affine=False), rng()),
    "affine": lambda: dense_coupling(KEEP, 8, Monotone(bins=0), rng()),
    "marginal": lambda: Marginal(KNOTS),
    "householder": lambda: Householder(N, rng()),
    "table": lambda: built((N,)),
    "image": lambda: built(
        (4, 4, 1), 4, architecture="image", pixel_couplings=2, spline_couplings=0
    ),
    "multiscale": lambda: built(
        (4, 4, 1), architecture="multiscale", levels=2, couplings=1, blocks=1, bins=2
    ),
    "continuous": lambda: built((N,), architecture="continuous", solver_steps=12),
}


@pytest.mark.parametrize("name", BIJECTORS)
def test_contract(name, tmp_path):
    bijector = BIJECTORS[name]()
    weights = bijector.trainable_variables
    assert weights
    if name != "pca":
        shake(weights, 0.02 if name == "marginal" else 0.1)
    x = tf.constant(rng().normal(0, 1.5, (3, N)))

    # Each row once for each output, so that one backward pass gives whole Jacobians.
    copies = tf.repeat(x, N, axis=0)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(copies)
        outputs = bijector.inverse(copies)
        log_det = bijector.inverse_log_det_jacobian(x, 1) + tf.zeros(3, tf.float64)
        loss = tf.reduce_sum(tf.sin(outputs)) + tf.reduce_sum(log_det)
    z = outputs.numpy()[::N]
    assert np.abs(z - x).max() > 0.05
    np.testing.assert_allclose(bijector.forward(tf.constant(z)), x, atol=1e-4)  # a new tensor
    jacobians = tape.gradient(outputs, copies, tf.tile(tf.eye(N, dtype=tf.float64), [3, 1]))
    np.testing.assert_allclose(
        log_det, np.linalg.slogdet(np.reshape(jacobians, (3, N, N)))[1], atol=1e-4
    )
    np.testing.assert_allclose(-bijector.forward_log_det_jacobian(z, 1), log_det, atol=1e-3)
    for gradient in tape.gradient(loss, weights):
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf

    if isinstance(bijector, Layer):  # the fused path, in float32, agrees with TFP's
        assert {id(w) for w in weights} == {id(w) for w in bijector.weights if w.trainable}
        fused, fused_log_det = bijector.normalize(tf.cast(x, tf.float32))
        np.testing.assert_allclose(fused, z, atol=1e-4)
        np.testing.assert_allclose(fused_log_det, log_det, atol=1e-3)
        np.testing.assert_allclose(bijector.generate(fused), x, atol=1e-3)

    path = tf.train.Checkpoint(bijector=bijector).write(str(tmp_path / "checkpoint"))
    other = BIJECTORS[name]()
    shake(other.trainable_variables, 0.01)
    tf.train.Checkpoint(bijector=other).read(path).assert_consumed()
    np.testing.assert_allclose(other.inverse(x), z, atol=1e-5)

    module = tf.Module()
    module.bijector = bijector
    spec = tf.TensorSpec([None, N], tf.float64)
    module.encode = tf.function(lambda x: bijector.inverse(x), [spec], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(loaded.encode(x), z, atol=1e-5)


def test_spline_inverts_with_extreme_parameters():
    transform = Monotone(bins=8, affine=False)
    raw = tf.constant(rng().normal(0, 10, (transform.size, 20_000)), tf.float32)
    z = tf.constant(rng().uniform(-4, 4, 20_000), tf.float32)
    x = transform.generate(z, raw)
    np.testing.assert_allclose(transform.normalize(x, raw)[0], z, atol=1e-3)


def test_householder_is_the_product_of_its_reflections_and_block_diagonal():
    layer = Householder(5, rng())
    product = np.eye(5)
    for v in layer.weights[0].numpy().T.astype(float):
        product = product @ (np.eye(5) - 2 * np.outer(v, v) / (v @ v))
    np.testing.assert_allclose(layer.inverse(tf.eye(5, dtype=tf.float64)), product, atol=1e-10)
    wide = Householder(100, rng()).inverse(tf.eye(100, dtype=tf.float64)).numpy()
    assert not wide[:50, 50:].any()
    np.testing.assert_allclose(wide @ wide.T, np.eye(100), atol=1e-10)


def test_hutchinson_estimate_has_the_exact_trace_as_its_mean():
    flow = build_flow(Config(architecture="continuous", hidden=8, training_solver_steps=4), (20,))
    shake(flow.weights, 0.3)
    x = tf.constant(np.tile(rng().normal(size=20), (4000, 1)), tf.float32)
    probe = tf.constant(rng().choice([-1.0, 1.0], x.shape), tf.float32)
    estimates = flow.normalize_in_training(x, probe)[1].numpy().astype(float)
    assert estimates.std() > 0.1
    assert estimates.mean() == pytest.approx(
        float(flow.normalize(x[:1])[1][0]), abs=4 * estimates.std() / 63
    )


@pytest.mark.parametrize("shape", [(8, 12, 2), (2, 6, 2)], ids=["4x4 tiles", "2x2 tiles"])
def test_winograd_conditioner_is_the_keras_model_and_has_its_gradients(shape):
    x, found = tf.constant(rng().normal(size=(3, *shape)), tf.float32), []
    for compiled, kind in ((True, networks.TiledNetwork), (False, networks.Network)):
        network = networks.residual_network(shape, 5, 32, 1, rng(), compiled=compiled)
        assert type(network) is kind
        shake(network.weights, 0.02)
        with tf.GradientTape() as tape:
            y = network(x)
            loss = tf.reduce_sum(tf.sin(y))
        found.append([y, *tape.gradient(loss, network.weights)])
    for tiled, direct in zip(*found, strict=True):
        np.testing.assert_allclose(tiled, direct, atol=1e-4 * np.abs(direct).max())
