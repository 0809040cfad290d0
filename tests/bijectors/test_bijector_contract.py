"""One contract for every bijector, checked against autodiff, NumPy and TFP's own classes."""

import copy
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import shaken
from scipy.special import expit
from scipy.stats import ortho_group

from tfnpca import BatchNormBijector, PCABijector
from tfnpca._core import ode
from tfnpca._core.specs import flatten, from_json, mapped, to_json
from tfnpca._core.tensorflow_arrays import TF, TensorFlow
from tfnpca._layers import architectures as flows
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.networks import Dense, Residual, silu
from tfnpca._layers.spline import Spline
from tfnpca._layers.tables import Autoencoder
from tfnpca._saving.legacy import flows as old_flows
from tfnpca._saving.legacy.initializer import OldInitializer
from tfnpca._saving.legacy.marginal import Marginal
from tfnpca._training.pca_block import householder
from tfnpca.bijectors._from_layers import as_bijector

N = 16
AXES = ortho_group.rvs(N, random_state=0)
KNOTS = np.linspace(-2, 2, 12)[:, None] + np.zeros(N)
LAYERS = {
    "couplings": old_flows.ordered_couplings(N, 8, affine=2, splines=1, reach=1.5),
    "marginal": Marginal(N),
    "pixels": Stack(old_flows.pixel_layers((4, 4, 1), 8, couplings=2)[1:]),
    "subspace": old_flows.subspace(N, 4, 8, old_flows.ordered_couplings(4, 8, 2, 0, 1.0)),
    "multiscale": flows.multiscale((4, 4, 1), levels=2, couplings=1, hidden=8, blocks=1, bins=2),
    "autoencoder": Autoencoder(3, N, Dense(8, layers=3)),
    "one_component": Autoencoder(1, N, Dense(8)),
    "continuous": ContinuousFlow(N, hidden=8, steps=12),
}


def rng(seed=0):
    return np.random.default_rng(seed)


def weights_of(layer, seed=0):
    start = OldInitializer(
        rng(seed), np.linspace(2, 1, N), AXES[:, :4] / 2, 2 * AXES[:, :4].T, KNOTS
    )
    return shaken(layer.init(start), (0.02 if isinstance(layer, Marginal) else 0.1) / (1 + seed))


def make(name, seed=0):
    if name == "pca":
        return PCABijector(tf.Variable(ortho_group.rvs(N, random_state=seed)))
    if name == "batch_norm":
        return BatchNormBijector(*map(tf.Variable, rng(seed).uniform(0.5, 2, (3, N))))
    weights = weights_of(LAYERS[name], seed)
    variables = mapped(lambda w: tf.Variable(w, trainable=w.dtype == "f4"), weights)
    return as_bijector(LAYERS[name], variables, None)


@pytest.mark.parametrize("name", ["pca", "batch_norm", *LAYERS])
def test_contract(name, tmp_path):
    bijector, other = make(name), make(name, seed=1)
    weights = bijector.trainable_variables
    assert weights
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

    assert bijector == bijector.copy() and hash(bijector) == hash(bijector.copy())
    assert bijector != other and np.abs(other.inverse(x) - z).max() > 0.01
    deep = copy.deepcopy(bijector)
    assert not {id(w) for w in deep.trainable_variables} & {id(w) for w in weights}
    np.testing.assert_allclose(deep.inverse(x), z, atol=1e-5)

    path = tf.train.Checkpoint(bijector=bijector).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(bijector=other).read(path).assert_consumed()
    np.testing.assert_allclose(other.inverse(x), z, atol=1e-5)

    module = tf.Module()
    module.bijector = bijector
    spec = tf.TensorSpec([None, N], tf.float64)
    module.encode = tf.function(lambda x: bijector.inverse(x), [spec], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(loaded.encode(x), z, atol=1e-5)


@pytest.mark.parametrize("name", [name for name, layer in LAYERS.items() if layer.portable])
def test_numpy_runs_the_layer_that_json_gives_back(name):
    layer, x = from_json(to_json(LAYERS[name])), rng().normal(0, 1.5, (5, N))
    w = mapped(lambda weight: weight.astype(float), weights_of(layer))
    z, log_det = layer.inverse_and_log_det(np, w, x)
    np.testing.assert_allclose(z, make(name).inverse(x), atol=1e-10)
    np.testing.assert_allclose(log_det, make(name).inverse_log_det_jacobian(x, 1), atol=1e-10)
    np.testing.assert_allclose(layer.forward(np, w, z), x, atol=1e-10)


def test_the_fused_spline_is_tfps():
    raw, x = tf.constant(rng().normal(0, 2, (23, 500))), rng().uniform(-4, 4, 500)
    ours = TF.Spline(Spline(bins=8), raw)
    theirs = tfp.bijectors.RationalQuadraticSpline(
        ours.bin_widths, ours.bin_heights, ours.knot_slopes, ours.range_min
    )
    assert isinstance(ours, type(theirs)) and np.abs(theirs.forward(x) - x).max() > 1
    for method in ("forward", "inverse", "forward_log_det_jacobian", "inverse_log_det_jacobian"):
        np.testing.assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), atol=1e-9)
    np.testing.assert_array_equal(ours.copy().forward(x), ours.forward(x))


def test_spline_inverts_with_extreme_parameters():
    spline = TF.Spline(Spline(bins=8), tf.constant(rng().normal(0, 10, (23, 20_000)), tf.float32))
    z = tf.constant(rng().uniform(-4, 4, 20_000), tf.float32)
    np.testing.assert_allclose(spline.forward(spline.inverse(z)), z, atol=1e-3)


def test_householder_is_the_product_of_its_reflections_and_block_diagonal():
    vectors, product = rng().normal(size=(5, 5)), np.eye(5)
    for v in vectors.T:
        product = product @ (np.eye(5) - 2 * np.outer(v, v) / (v @ v))
    found = householder({"0": vectors, "1": vectors}, tf.float64)
    np.testing.assert_allclose(found, np.kron(np.eye(2), product), atol=1e-10)


def test_ffjord_gives_value_and_log_det_from_one_solve():
    layer, x = LAYERS["continuous"], tf.ones([2, N])
    with mock.patch.object(ode, "_runge_kutta", wraps=ode._runge_kutta) as solver:
        layer.inverse_and_log_det(TF, mapped(tf.constant, weights_of(layer)), x)
    assert solver.call_count == 1


def test_hutchinson_estimate_has_the_exact_trace_as_its_mean():
    layer = ContinuousFlow(20, hidden=8, training_steps=4)
    w = mapped(tf.constant, shaken(layer.init(Initializer(rng())), 0.3))
    x = tf.constant(np.tile(rng().normal(size=20), (4000, 1)), tf.float32)
    probe = tf.constant(rng().choice([-1.0, 1.0], x.shape), tf.float32)
    estimates = (
        layer.inverse_and_log_det(TensorFlow(training=True, probe=probe), w, x)[1]
        .numpy()
        .astype(float)
    )
    assert estimates.std() > 0.1
    exact = float(layer.inverse_and_log_det(TF, w, x[:1])[1][0])
    assert estimates.mean() == pytest.approx(exact, abs=4 * estimates.std() / 63)


@pytest.mark.parametrize("shape", [(8, 12, 2), (2, 6, 2)], ids=["4x4 tiles", "2x2 tiles"])
def test_winograd_is_tensorflows_convolution_and_has_its_gradients(shape):
    x, found, network = tf.constant(rng().normal(size=(3, *shape)), tf.float32), [], Residual(32, 1)
    w = mapped(tf.Variable, shaken(network.init(rng(), 2, 5), 0.02))
    for xp, tiles in ((TensorFlow(training=True), True), (TF, False)):
        assert xp.tiles(*shape[:2], 32) == tiles
        with tf.GradientTape() as tape:
            y = network(xp, w, x)
            loss = tf.reduce_sum(tf.sin(y))
        found.append([y, *tape.gradient(loss, flatten(w)).values()])
    for tiled, direct in zip(*found, strict=True):
        np.testing.assert_allclose(tiled, direct, atol=1e-4 * np.abs(direct).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_activation_is_scipys_on_numpy_and_in_a_graph(dtype):
    x = np.r_[np.linspace(-12, 12, 97), -1e4, -400, -50, 50, 400, 1e4].astype(dtype)
    expected, tolerance = x * expit(x.astype(float)), 40 * np.finfo(dtype).eps
    with np.errstate(over="raise", invalid="raise"):
        found = silu(np, x)
    assert found.dtype == dtype
    for either in (found, silu(TF, tf.constant(x))):
        np.testing.assert_allclose(either, expected, rtol=tolerance, atol=tolerance)
