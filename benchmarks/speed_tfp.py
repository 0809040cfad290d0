"""The plain TFP side of `speed.py`: its `RealNVP`, `RationalQuadraticSpline` and `FFJORD`."""

from typing import Any

import keras
import numpy as np
import speed_cases as sizes
import tensorflow as tf
import tensorflow_probability as tfp
from speed_cases import Contender
from speed_ours import trained_ffjord

from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TF

tfb, tfd = tfp.bijectors, tfp.distributions


def _count(weights: list[Any]) -> int:
    return sum(int(np.prod(weight.shape)) for weight in weights)


def _on_gaussian(flow: Any, features: int) -> Any:
    return tfd.TransformedDistribution(tfd.MultivariateNormalDiag(tf.zeros(features)), flow)


def _real_nvp() -> tuple[Any, list[Any]]:
    """The density and its weights. As in ours, the spline's quick direction leads to latent."""
    half, bins, chain, weights = sizes.FEATURES // 2, sizes.BINS, [], []
    for i in range(sizes.COUPLINGS):
        hidden = [keras.layers.Dense(sizes.HIDDEN, "silu") for _ in range(2)]
        last = keras.layers.Dense(half * (3 * bins - 1))
        network = keras.Sequential([keras.Input((half,)), *hidden, last])

        def spline(kept: tf.Tensor, _: int, network: Any = network) -> Any:
            raw = tf.reshape(network(kept), [-1, half, 3 * bins - 1])
            *logits, slopes = tf.split(raw, [bins, bins, bins - 1], axis=-1)
            sides = (0.06 + (6 - 0.06 * bins) * tf.nn.softmax(part) for part in logits)
            return tfb.Invert(
                tfb.RationalQuadraticSpline(*sides, tf.nn.softplus(slopes) + 0.01, -3)
            )

        chain.append(tfb.RealNVP(num_masked=half if i % 2 else -half, bijector_fn=spline))
        weights += [variable.value for variable in network.variables]
    return _on_gaussian(tfb.Chain(chain), sizes.FEATURES), weights


def _stepper(density: Any, weights: list[Any], x: Any, xla: bool, rate: float) -> Contender:
    optimizer = keras.optimizers.Adam(rate)
    optimizer.build(weights)

    @tf.function(jit_compile=xla)
    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(density.log_prob(x))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    return Contender(lambda: float(step(x)), _count(weights))


_MODES = {"plain TFP": False, "plain TFP (XLA)": True}


def tabular_step() -> dict[str, Contender]:
    x = tf.random.stateless_normal([sizes.TABULAR_BATCH, sizes.FEATURES], [0, 0])
    return {name: _stepper(*_real_nvp(), x, xla, 1e-4) for name, xla in _MODES.items()}


def _serving(function: Any, argument: tf.Tensor, weights: list[Any]) -> dict[str, Contender]:
    def contender(call: Any) -> Contender:
        return Contender(lambda: call(argument).numpy(), _count(weights))

    return {name: contender(tf.function(function, jit_compile=xla)) for name, xla in _MODES.items()}


def encode(rows: int) -> dict[str, Contender]:
    density, weights = _real_nvp()
    x = tf.random.stateless_normal([rows, sizes.FEATURES], [0, 0])
    return _serving(lambda x: density.bijector.inverse(x), x, weights)


def sample() -> dict[str, Contender]:
    density, weights = _real_nvp()
    return _serving(lambda s: density.sample(sizes.SERVING_BATCH, s), tf.constant([0, 1]), weights)


def ffjord_step() -> dict[str, Contender]:
    """`tfb.FFJORD` with its own adaptive solver at its defaults, and our closed-form trace."""
    model, batch = trained_ffjord()
    layer: Any = model.objective.flow.layers[0]
    w = mapped(tf.Variable, model.parameters.read_weights()["flow"]["0"])

    def backwards(time: tf.Tensor, state: Any) -> Any:
        return tuple(-part for part in layer.velocity_and_trace(TF, w, 1 - time, state[0]))

    flow = tfb.FFJORD(
        lambda t, x: layer.velocity_and_trace(TF, w, t, x)[0], None, lambda *_: backwards
    )
    x = tf.constant(batch)
    return {"plain TFP": _stepper(_on_gaussian(flow, 2), list(w.values()), x, False, 0.0)}
