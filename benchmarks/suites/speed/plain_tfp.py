"""Plain TFP's contenders: its `RealNVP`, `RationalQuadraticSpline` and `FFJORD`."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from benchmarks.suites.speed.ours import trained_ffjord
from benchmarks.suites.speed.shared import (
    BINS,
    COUPLINGS,
    FEATURES,
    HIDDEN,
    LEARNING_RATE,
    SERVING_BATCH,
    SPLINE_BOUND,
    TABULAR_BATCH,
    Contender,
    Contenders,
)
from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TF

tfb = tfp.bijectors
tfd = tfp.distributions

_USES_XLA = {"plain TFP": False, "plain TFP (XLA)": True}
_HALF = FEATURES // 2
_SPLINE_PARAMETERS = (BINS, BINS, BINS - 1)  # widths, heights and inner slopes
_MIN_BIN = 0.06
_MIN_SLOPE = 0.01


class Flow(NamedTuple):
    distribution: tfp.distributions.TransformedDistribution
    variables: list[tf.Variable]

    @classmethod
    def on_gaussian(
        cls, bijector: tfp.bijectors.Bijector, features: int, variables: list[tf.Variable]
    ) -> "Flow":
        base = tfd.MultivariateNormalDiag(tf.zeros(features))
        return cls(tfd.TransformedDistribution(base, bijector), variables)

    @property
    def parameters(self) -> int:
        return sum(math.prod(variable.shape) for variable in self.variables)


def tabular_step() -> Contenders:
    x = tf.random.stateless_normal([TABULAR_BATCH, FEATURES], [0, 0])
    return {
        name: _training_step(_real_nvp(), x, LEARNING_RATE, xla=xla)
        for name, xla in _USES_XLA.items()
    }


def ffjord_step() -> Contenders:
    """`tfb.FFJORD` with its own adaptive solver at its defaults, and our closed-form trace."""
    trained = trained_ffjord()
    weights = mapped(tf.Variable, trained.weights)
    velocity_and_trace = partial(trained.layer.velocity_and_trace, TF, weights)

    def backwards(time: tf.Tensor, state: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
        velocity, trace = velocity_and_trace(1 - time, state[0])
        return -velocity, -trace

    bijector = tfb.FFJORD(
        state_time_derivative_fn=lambda time, x: velocity_and_trace(time, x)[0],
        trace_augmentation_fn=lambda *_: backwards,
    )
    flow = Flow.on_gaussian(bijector, 2, list(weights.values()))
    x = tf.constant(trained.batch)
    return {"plain TFP": _training_step(flow, x, learning_rate=0.0, xla=False)}


def encode(rows: int) -> Contenders:
    flow = _real_nvp()
    x = tf.random.stateless_normal([rows, FEATURES], [0, 0])
    return _serving(flow, lambda x: flow.distribution.bijector.inverse(x), x)


def sample() -> Contenders:
    flow = _real_nvp()
    seed = tf.constant([0, 1])
    return _serving(flow, lambda seed: flow.distribution.sample(SERVING_BATCH, seed), seed)


def _real_nvp() -> Flow:
    couplings = []
    variables = []
    for i in range(COUPLINGS):
        hidden = [keras.layers.Dense(HIDDEN, "silu") for _ in range(2)]
        last = keras.layers.Dense(_HALF * sum(_SPLINE_PARAMETERS))
        conditioner = keras.Sequential([keras.Input((_HALF,)), *hidden, last])
        num_masked = _HALF if i % 2 else -_HALF
        couplings.append(tfb.RealNVP(num_masked, bijector_fn=partial(_spline, conditioner)))
        variables += [variable.value for variable in conditioner.variables]
    return Flow.on_gaussian(tfb.Chain(couplings), FEATURES, variables)


def _spline(conditioner: keras.Model, masked: tf.Tensor, _units: int) -> tfp.bijectors.Bijector:
    """As in ours, the spline's quick direction leads to the latent space."""

    def bin_sizes(logits: tf.Tensor) -> tf.Tensor:
        return _MIN_BIN + (2 * SPLINE_BOUND - _MIN_BIN * BINS) * tf.nn.softmax(logits)

    parameters = tf.reshape(conditioner(masked), [-1, _HALF, sum(_SPLINE_PARAMETERS)])
    widths, heights, slopes = tf.split(parameters, list(_SPLINE_PARAMETERS), axis=-1)
    spline = tfb.RationalQuadraticSpline(
        bin_widths=bin_sizes(widths),
        bin_heights=bin_sizes(heights),
        knot_slopes=tf.nn.softplus(slopes) + _MIN_SLOPE,
        range_min=-SPLINE_BOUND,
    )
    return tfb.Invert(spline)


def _training_step(flow: Flow, x: tf.Tensor, learning_rate: float, *, xla: bool) -> Contender:
    optimizer = keras.optimizers.Adam(learning_rate)
    optimizer.build(flow.variables)

    @tf.function(jit_compile=xla)
    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(flow.distribution.log_prob(x))
        optimizer.apply(tape.gradient(loss, flow.variables), flow.variables)
        return loss

    return Contender(lambda: float(step(x)), flow.parameters)


def _serving(
    flow: Flow, function: Callable[[tf.Tensor], tf.Tensor], argument: tf.Tensor
) -> Contenders:
    def contender(xla: bool) -> Contender:
        graph = tf.function(function, jit_compile=xla)
        return Contender(lambda: graph(argument).numpy(), flow.parameters)

    return {name: contender(xla) for name, xla in _USES_XLA.items()}
