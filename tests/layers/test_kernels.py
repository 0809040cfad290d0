"""The hand-written kernels within the layers, against TensorFlow's, TFP's and SciPy's own."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import shaken
from scipy.special import expit

from tfnpca._core import ode
from tfnpca._core.specs import flatten, mapped
from tfnpca._core.tensorflow_arrays import TF, TensorFlow
from tfnpca._layers.architectures import multiscale
from tfnpca._layers.base import Initializer
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.networks import Residual, silu
from tfnpca._layers.spline import Spline
from tfnpca.bijectors._spline import FusedSpline


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_fused_spline_is_tfps(rng):
    spline = Spline(bins=8)
    ours = FusedSpline(TF, spline, tf.constant(rng.normal(0, 2, (spline.size, 500))))
    theirs = tfp.bijectors.RationalQuadraticSpline(
        ours.bin_widths, ours.bin_heights, ours.knot_slopes, ours.range_min
    )
    x = rng.uniform(-4, 4, 500)
    assert isinstance(ours, type(theirs))
    assert np.abs(theirs.forward(x) - x).max() > 1
    for method in ("forward", "inverse", "forward_log_det_jacobian", "inverse_log_det_jacobian"):
        np.testing.assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), atol=1e-9)
    np.testing.assert_array_equal(ours.copy().forward(x), ours.forward(x))


def test_the_spline_inverts_with_extreme_parameters(rng):
    spline = Spline(bins=8)
    raw = tf.constant(rng.normal(0, 10, (spline.size, 20_000)), tf.float32)
    bijector = FusedSpline(TF, spline, raw)
    z = tf.constant(rng.uniform(-4, 4, 20_000), tf.float32)
    np.testing.assert_allclose(bijector.forward(bijector.inverse(z)), z, atol=1e-3)


def test_the_solver_has_the_fourth_order_on_a_known_solution():
    def error(steps):
        end = ode.integrate(lambda time, x: 2 * time * x, tf.ones(1, tf.float64), 0, 1, steps)
        return abs(float(end[0]) - np.e)  # the solution is exp(time²)

    assert error(8) / error(16) == pytest.approx(2**4, rel=0.15)


def test_ffjord_gives_value_and_log_det_from_one_solve(rng):
    layer = ContinuousFlow(3, hidden=8, steps=2)
    w = mapped(tf.constant, layer.init(Initializer(rng)))
    with mock.patch.object(ode, "_runge_kutta", wraps=ode._runge_kutta) as solver:
        layer.inverse_and_log_det(TF, w, tf.ones([2, 3]))
    assert solver.call_count == 1


def test_hutchinsons_estimate_has_the_exact_trace_as_its_mean(rng):
    layer = ContinuousFlow(20, hidden=8, training_steps=4)
    w = mapped(tf.constant, shaken(layer.init(Initializer(rng)), 0.3))
    copies = tf.constant(np.tile(rng.normal(size=20), (4000, 1)), tf.float32)
    probe = tf.constant(rng.choice([-1.0, 1.0], copies.shape), tf.float32)
    _, estimates = layer.inverse_and_log_det(TensorFlow(training=True, probe=probe), w, copies)
    _, exact = layer.inverse_and_log_det(TF, w, copies[:1])

    estimates = np.asarray(estimates, float)
    standard_error = estimates.std() / np.sqrt(len(estimates))
    assert estimates.std() > 0.1
    assert estimates.mean() == pytest.approx(float(exact[0]), abs=4 * standard_error)


@pytest.mark.parametrize("shape", [(8, 12, 2), (2, 6, 2)], ids=["4x4 tiles", "2x2 tiles"])
def test_winograd_is_tensorflows_convolution_and_has_its_gradients(shape, rng):
    network = Residual(hidden=32, blocks=1)
    w = mapped(tf.Variable, shaken(network.init(rng, 2, 5), 0.02))
    x = tf.constant(rng.normal(size=(3, *shape)), tf.float32)

    def output_and_gradients(xp):
        with tf.GradientTape() as tape:
            y = network(xp, w, x)
            loss = tf.reduce_sum(tf.sin(y))
        return [y, *tape.gradient(loss, flatten(w)).values()]

    training = TensorFlow(training=True)
    assert training.uses_winograd(*shape[:2], 32)
    assert not TF.uses_winograd(*shape[:2], 32)
    for tiled, direct in zip(output_and_gradients(training), output_and_gradients(TF), strict=True):
        np.testing.assert_allclose(tiled, direct, atol=1e-4 * np.abs(direct).max())


def test_a_multiscale_flow_starts_by_standardising_its_first_batch(rng):
    layer = multiscale((4, 4, 1), levels=2, couplings=1, hidden=4, blocks=1)
    w = mapped(lambda weight: TF.asarray(weight, "float32"), layer.init(Initializer(rng)))
    x = tf.constant(rng.normal(5, 3, (50, 16)), tf.float32)
    layer.init_from_batch(TF, w, x)

    z, _ = layer.inverse_and_log_det(TF, w, x)
    last_level = np.asarray(z)[:, 8:]  # one pixel, so each value is a channel
    np.testing.assert_allclose(last_level.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(last_level.std(axis=0), 1, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_activation_is_scipys_on_numpy_and_in_a_graph(dtype):
    x = np.r_[np.linspace(-12, 12, 97), -1e4, -400, -50, 50, 400, 1e4].astype(dtype)
    expected = x * expit(x.astype(float))
    tolerance = 40 * np.finfo(dtype).eps
    with np.errstate(over="raise", invalid="raise"):
        on_numpy = silu(np, x)
    assert on_numpy.dtype == dtype
    for result in (on_numpy, silu(TF, tf.constant(x))):
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance)
