"""What every bijector here shares."""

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


class Linear(Uncached, tfp.bijectors.AutoCompositeTensorBijector):
    """A bijector of vectors with a constant Jacobian."""

    def __init__(self, dtype: tf.DType, parameters: dict[str, Any]) -> None:
        named = {name: parameters[name] for name in ("validate_args", "name")}
        fixed = {"forward_min_event_ndims": 1, "is_constant_jacobian": True}
        super().__init__(dtype=dtype, parameters=parameters, **named, **fixed)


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
