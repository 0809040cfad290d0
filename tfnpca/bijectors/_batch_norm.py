"""Batch normalisation with given moments."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import Weights, mapped
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._layers.linear import BatchNorm
from tfnpca.bijectors._base import Linear, as_parameter, float_dtype
from tfnpca.bijectors._moments import as_rows, mean_and_variance


class BatchNormBijector(Linear):
    """`inverse(x) = scale * (x - mean) / sqrt(variance)`, with no offset.

    The moments are parameters, never read from the input, so densities are right for any batch.

    Args:
        mean: `[..., n]`.
        variance: `[..., n]`, positive.
        scale: `[..., n]` or a scalar, positive. To learn it, pass a
            `tfp.util.TransformedVariable`.
        validate_args: Whether to check at run time that `variance` and `scale` are positive.
        name: A name for the ops.

    >>> BatchNormBijector([1.0], [4.0], [3.0]).inverse([5.0]).numpy()
    array([6.], dtype=float32)
    """

    def __init__(
        self,
        mean: Any,
        variance: Any,
        scale: Any = 1.0,
        validate_args: bool = False,
        name: str = "batch_norm",
    ) -> None:
        parameters = {"mean": mean, "variance": variance, "scale": scale}
        dtype = float_dtype(mean, variance, scale)
        self._mean = as_parameter(mean, dtype)
        self._variance = as_parameter(variance, dtype)
        self._scale = as_parameter(scale, dtype)
        super().__init__(dtype, parameters | {"validate_args": validate_args, "name": name})

    @classmethod
    def from_data(
        cls, X: Any, scale: Any = 1.0, *, validate_args: bool = False, name: str = "batch_norm"
    ) -> "BatchNormBijector":
        """Takes the moments of `X`, `[rows, n]`. A constant column gets a variance of 1.

        Gradients flow through the moments. Inside `strategy.run` they belong to the global batch.
        """
        x = as_rows(X)
        mean, variance = mean_and_variance(tf.cast(x, tf.float64))
        constant = variance <= tf.square(64 * np.finfo(np.float64).eps * mean)
        variance = tf.where(constant, tf.ones_like(variance), variance)
        return cls(tf.cast(mean, x.dtype), tf.cast(variance, x.dtype), scale, validate_args, name)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, Any]:
        def positive() -> tfp.bijectors.Bijector:
            return tfp.bijectors.Softplus(low=np.finfo(tf.as_dtype(dtype).as_numpy_dtype).eps)

        vector = partial(tfp.util.ParameterProperties, event_ndims=1)
        spread = vector(default_constraining_bijector_fn=positive)
        return {"mean": vector(), "variance": spread, "scale": spread}

    @property
    def mean(self) -> Any:
        """What is subtracted."""
        return self._mean

    @property
    def variance(self) -> Any:
        """The variance that is divided out."""
        return self._variance

    @property
    def scale(self) -> Any:
        """The standard deviation of the result."""
        return self._scale

    def _weights(self) -> Weights:
        values = {"mean": self._mean, "variance": self._variance, "scale": self._scale}
        return mapped(tf.convert_to_tensor, values)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return BatchNorm().forward(TF, self._weights(), x)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return BatchNorm().inverse_and_log_det(TF, self._weights(), y)[0]

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        return BatchNorm().inverse_and_log_det(TF, self._weights(), y)[1]

    def _parameter_control_dependencies(self, is_init: bool) -> list[Any]:
        w, names = self._weights, ("variance", "scale") if self.validate_args else ()
        return [tf.debugging.assert_positive(w()[k], f"`{k}` must be positive.") for k in names]
