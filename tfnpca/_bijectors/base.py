"""What every bijector here shares.

TFP's `forward` maps latent to data, so `inverse` is the direction that encodes.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp


class Uncached:
    """Bypasses TFP's cache, which returns stale values after a weight update and cuts gradients.

    The cache is keyed on the identity of tensors, so a fresh tensor never hits it.
    """

    def forward(self, x: tf.Tensor, name: str = "forward", **kwargs: Any) -> tf.Tensor:
        return super().forward(_fresh(x), name, **kwargs)  # type: ignore[misc]

    def inverse(self, y: tf.Tensor, name: str = "inverse", **kwargs: Any) -> tf.Tensor:
        return super().inverse(_fresh(y), name, **kwargs)  # type: ignore[misc]

    def forward_log_det_jacobian(self, x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return super().forward_log_det_jacobian(_fresh(x), *args, **kwargs)  # type: ignore[misc]

    def inverse_log_det_jacobian(self, y: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return super().inverse_log_det_jacobian(_fresh(y), *args, **kwargs)  # type: ignore[misc]


def _fresh(value: Any) -> Any:
    # Lists and arrays are left for TFP to convert, since it knows the bijector's dtype.
    return tf.identity(value) if tf.is_tensor(value) else value


class Layer(Uncached, tfp.bijectors.Bijector):
    """A piece of a flow: a TFP bijector that also gives value and log-det from one computation.

    Subclasses define `normalize` and `generate` on `[rows, *event]`. The dtype follows the input.
    `weights` lists the layer's variables in the order that the saved format uses.
    """

    def __init__(self, weights: Sequence[tf.Variable] = (), *, event_ndims: int = 1) -> None:
        super().__init__(
            forward_min_event_ndims=event_ndims, parameters={}, name=type(self).__name__.lower()
        )
        self.weights = list(weights)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, Any]:
        return {}

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Data to latent, with each row's log-det."""
        raise NotImplementedError

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        """Latent to data."""
        raise NotImplementedError

    def normalize_in_training(self, x: tf.Tensor, probe: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Like `normalize`, but may estimate the log-det from `probe`, a tensor of random signs."""
        return self.normalize(x)

    def generate_in_training(self, z: tf.Tensor) -> tf.Tensor:
        """The inverse of `normalize_in_training`."""
        return self.generate(z)

    def initialize(self, x: tf.Tensor) -> tf.Tensor:
        """Sets any data-dependent weights from a batch, and returns the normalized batch."""
        return self.normalize(x)[0]

    def _rows(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [-1, *x.shape[-self.forward_min_event_ndims :]])

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.generate(self._rows(x)), tf.shape(x))

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.normalize(self._rows(y))[0], tf.shape(y))

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        batch_shape = tf.shape(y)[: -self.forward_min_event_ndims]
        return tf.reshape(self.normalize(self._rows(y))[1], batch_shape)


class Stack(Layer):
    """Layers applied in order, from data to latent. With none it is the identity."""

    def __init__(self, layers: Sequence[Layer], *, event_ndims: int = 1) -> None:
        super().__init__([w for layer in layers for w in layer.weights], event_ndims=event_ndims)
        self.layers = list(layers)

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        total = zero_log_det(x)
        for layer in self.layers:
            x, log_det = layer.normalize(x)
            total += log_det
        return x, total

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        for layer in reversed(self.layers):
            z = layer.generate(z)
        return z

    def initialize(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.layers:
            x = layer.initialize(x)
        return x

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        for layer in reversed(self.layers):
            x = layer.forward(x)
        return x

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        for layer in self.layers:
            y = layer.inverse(y)
        return y

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        total = tf.zeros(tf.shape(y)[: -self.forward_min_event_ndims], y.dtype)
        for layer in self.layers:
            total += layer.inverse_log_det_jacobian(y, self.forward_min_event_ndims)
            y = layer.inverse(y)
        return total


def zero_log_det(x: tf.Tensor) -> tf.Tensor:
    return tf.zeros(tf.shape(x)[:1], x.dtype)


def like(value: Any, x: tf.Tensor) -> tf.Tensor:
    """`value` as a tensor of `x`'s dtype."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=x.dtype), x.dtype)


def as_parameter(value: Any, dtype: tf.DType) -> Any:
    """Converts to a tensor, except for variables and deferred tensors, which stay live."""
    if isinstance(value, tf.Variable | tfp.util.DeferredTensor):
        return value
    if isinstance(getattr(value, "value", None), tf.Variable):  # a Keras 3 variable
        return value.value
    return tf.convert_to_tensor(value, dtype)


def float_dtype(*values: Any) -> tf.DType:
    """The dtype of the first value that has a floating one, else float32."""
    for value in values:
        dtype = getattr(value, "dtype", None)
        if dtype is not None and tf.as_dtype(dtype).is_floating:
            return tf.as_dtype(dtype).base_dtype
    return tf.float32
