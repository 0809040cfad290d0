"""What every bijector here shares: no cache, and the handling of its parameters."""

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

# A tensor, a variable of TensorFlow or Keras, a `DeferredTensor`, or what converts to a tensor.
TensorLike: TypeAlias = tf.Tensor | tf.Variable | np.ndarray | list | float


class Uncached:
    """Bypasses TFP's cache, which returns stale values after a weight update and cuts gradients.

    It goes before a bijector among a class's bases. The cache is keyed on the identity of tensors,
    so a fresh tensor never hits it.
    """

    def forward(self, x: tf.Tensor, name: str = "forward", **kwargs: Any) -> tf.Tensor:
        return super().forward(_fresh(x), name, **kwargs)  # type: ignore[misc]

    def inverse(self, y: tf.Tensor, name: str = "inverse", **kwargs: Any) -> tf.Tensor:
        return super().inverse(_fresh(y), name, **kwargs)  # type: ignore[misc]

    def forward_log_det_jacobian(self, x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return super().forward_log_det_jacobian(_fresh(x), *args, **kwargs)  # type: ignore[misc]

    def inverse_log_det_jacobian(self, y: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return super().inverse_log_det_jacobian(_fresh(y), *args, **kwargs)  # type: ignore[misc]


def _fresh(value: TensorLike) -> TensorLike:
    # Lists and arrays are left for TFP to convert, since it knows the bijector's dtype.
    return tf.identity(value) if tf.is_tensor(value) else value


class LinearBijector(Uncached, tfp.bijectors.AutoCompositeTensorBijector):
    """A bijector of vectors with a constant Jacobian.

    Args:
        dtype: That of its parameters.
        parameters: The subclass's arguments by name, with `validate_args` and `name`.
    """

    def __init__(self, dtype: tf.DType, parameters: dict[str, object]) -> None:
        super().__init__(
            forward_min_event_ndims=1,
            is_constant_jacobian=True,
            dtype=dtype,
            validate_args=parameters["validate_args"],
            parameters=parameters,
            name=parameters["name"],
        )


def as_parameter(value: TensorLike, dtype: tf.DType) -> tf.Tensor:
    """Converts to a tensor, except for variables and deferred tensors, which stay live."""
    if isinstance(value, tf.Variable | tfp.util.DeferredTensor):
        return value
    wrapped = getattr(value, "value", None)
    if isinstance(wrapped, tf.Variable):  # `value` is a Keras 3 variable
        return wrapped
    return tf.convert_to_tensor(value, dtype)


def float_dtype(*values: TensorLike) -> tf.DType:
    """The dtype of the first value that has a floating one, else float32."""
    for value in values:
        dtype = getattr(value, "dtype", None)
        if dtype is not None and tf.as_dtype(dtype).is_floating:
            return tf.as_dtype(dtype).base_dtype
    return tf.float32
