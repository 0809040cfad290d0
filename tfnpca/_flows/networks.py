"""The Keras 3 networks inside the flows. A conditioner starts with an output of zero."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import like
from tfnpca._errors import InputError
from tfnpca._flows.winograd import Tiling

_INPUT_LIMIT = 10.0  # rows far outside the training range must not overflow the network
_WINOGRAD_FROM = 32  # channels; with fewer, its transforms cost more than it saves
ZOOM = 1.5  # the standard deviation at which the velocity field sees its input


def require_tensorflow_backend() -> None:
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"tfnpca needs Keras's TensorFlow backend, but {keras.backend.backend()!r} is active. "
            "Set KERAS_BACKEND=tensorflow."
        )


class Network(tf.Module):
    """Makes a Keras model's weights visible to `tf.Module`, checkpoints and SavedModel.

    Keras 3 layers are not modules, so a bijector that held one would find none of its variables.
    The network runs in float32, and its output takes the input's dtype.
    """

    def __init__(self, model: keras.Model, *, gain: float = 1.0) -> None:
        super().__init__()
        require_tensorflow_backend()
        self.weights = [variable.value for variable in model.variables]
        self._run = model.call  # the bound method alone: the model itself must not be tracked
        self._gain = gain

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._guarded(self._run, x)

    def _guarded(self, run: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
        bounded = tf.cast(tf.clip_by_value(x, -_INPUT_LIMIT, _INPUT_LIMIT), tf.float32)
        return tf.cast(self._gain * run(bounded), x.dtype)


class DenseNetwork(Network):
    """The model of `dense_network`, which can also take rows as columns."""

    def transposed(self, x: tf.Tensor) -> tf.Tensor:
        """From `[inputs, rows]` to `[outputs, rows]`."""

        def run(x: tf.Tensor) -> tf.Tensor:
            layers = zip(self.weights[::2], self.weights[1::2], strict=True)
            for i, (kernel, bias) in enumerate(layers):
                x = tf.matmul(kernel, _silu(x) if i else x, transpose_a=True)
                x += tf.expand_dims(bias, 1)
            return x

        return self._guarded(run, x)


def _options(rng: np.random.Generator | None, variance: float = 1.0) -> dict[str, Any]:
    """Layer options with a seed of their own, or a zero kernel without `rng`."""
    if rng is None:
        return {"kernel_initializer": "zeros", "dtype": "float32"}
    seed = int(rng.integers(2**31))
    kernel = keras.initializers.VarianceScaling(variance, distribution="uniform", seed=seed)
    return {"kernel_initializer": kernel, "dtype": "float32"}


def _silu(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own has a custom gradient, which makes every load of a SavedModel warn."""
    return x * tf.sigmoid(x)


def dense_network(
    inputs: int, outputs: int, hidden: int, rng: np.random.Generator, *, gain: float = 1.0
) -> DenseNetwork:
    """Two hidden layers. `gain` scales the output, and so the pace at which it learns."""
    x = start = keras.Input((inputs,), dtype="float32")
    for _ in range(2):
        x = keras.layers.Dense(hidden, _silu, **_options(rng))(x)
    end = keras.layers.Dense(outputs, **_options(None))(x)
    return DenseNetwork(keras.Model(start, end), gain=gain)


def residual_network(
    shape: tuple[int, int, int],
    outputs: int,
    hidden: int,
    blocks: int,
    rng: np.random.Generator,
    *,
    compiled: bool,
) -> Network:
    """The conditioner of RQ-NSF(C): pre-activation 3×3 residual blocks between 1×1 convolutions."""
    start = keras.Input(shape, dtype="float32")
    layout = {"padding": "same", "data_format": "channels_last"}
    x = keras.layers.Conv2D(hidden, 1, **layout, **_options(rng))(start)
    for _ in range(blocks):
        inner = keras.layers.Conv2D(hidden, 3, activation="relu", **layout, **_options(rng))
        outer = keras.layers.Conv2D(hidden, 3, **layout, **_options(rng, variance=1e-3))
        x = x + outer(inner(keras.ops.relu(x)))
    end = keras.layers.Conv2D(outputs, 1, **layout, **_options(None))(x)
    model = keras.Model(start, end)
    tiles = hidden >= _WINOGRAD_FROM and shape[0] % 2 == shape[1] % 2 == 0
    if compiled and tiles and not tf.config.get_visible_devices("GPU"):
        return TiledNetwork(model)
    return Network(model)


class TiledNetwork(Network):
    """The same function of the same weights as `residual_network`'s model, faster on a CPU."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model)
        self._run = lambda x: _tiled_forward(*x.shape[1:])(x, [w.value() for w in self.weights])


@cache  # the couplings of one level share one compilation
def _tiled_forward(height: int, width: int, channels: int) -> Any:
    tiling = Tiling(height, width)

    def pointwise(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(x, [-1, x.shape[-1]]) @ kernel[0, 0] + bias
        return tf.reshape(flat, [height * width, -1, bias.shape[0]])

    def convolve(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return tiling.convolve(tf.nn.relu(x), kernel) + bias

    def forward(images: tf.Tensor, weights: list[tf.Tensor]) -> tf.Tensor:
        first, *middle, last = zip(weights[::2], weights[1::2], strict=True)
        x = pointwise(tiling.pack(images), *first)
        for inner, outer in zip(middle[::2], middle[1::2], strict=True):
            x += convolve(convolve(x, *inner), *outer)
        return tiling.unpack(pointwise(x, *last))

    return tf.function(partial(forward), jit_compile=True, autograph=False)


class VelocityField(tf.Module):
    """A tanh network of position and time with two hidden layers, and its Jacobian's trace.

    The layers are applied here rather than by Keras, since the trace needs their activations.
    With `still`, the field starts at zero.
    """

    def __init__(
        self, features: int, hidden: int, rng: np.random.Generator, *, still: bool
    ) -> None:
        super().__init__()
        # A small first layer starts the field smooth. It then learns to unwind curved data, where
        # a rough one learns to close the gaps between its arms.
        layers = [
            keras.Input((features + 1,), dtype="float32"),
            keras.layers.Dense(hidden, **_options(rng, min(1.0, 2 * (features + 1) / hidden))),
            keras.layers.Dense(hidden, **_options(rng)),
            keras.layers.Dense(features, **_options(None if still else rng)),
        ]
        self.weights = Network(keras.Sequential(layers)).weights

    def _layers(self, time: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, ...]:
        w1, b1, w2, b2, w3, b3 = (like(weight, x) for weight in self.weights)
        w1, w_time, w3, b3 = w1[:-1] * ZOOM, w1[-1], w3 / ZOOM, b3 / ZOOM
        first = tf.tanh(x @ w1 + ((1 - time) * w_time + b1))
        second = tf.tanh(first @ w2 + b2)
        return second @ w3 + b3, 1 - tf.square(first), 1 - tf.square(second), w1, w2, w3

    def __call__(self, time: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return self._layers(time, x)[0]

    def with_trace(
        self, time: tf.Tensor, x: tf.Tensor, probe: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The velocity, and `[rows, n]` terms that sum to the trace of its Jacobian.

        With a `probe` of random signs the sum is Hutchinson's estimate; without one it is exact.
        """
        velocity, first, second, w1, w2, w3 = self._layers(time, x)
        if probe is not None:
            return velocity, probe * ((((probe @ w1) * first) @ w2 * second) @ w3)
        # tr(W₁ D₁ W₂ D₂ W₃) = d₁ᵀ (W₂ ∘ (W₃W₁)ᵀ) d₂: one product, whatever the dimension.
        trace = tf.reduce_sum((first @ (w2 * tf.transpose(w3 @ w1))) * second, 1, keepdims=True)
        return velocity, trace / x.shape[-1] + tf.zeros_like(x)
