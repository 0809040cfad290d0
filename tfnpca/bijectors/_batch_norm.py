"""Batch normalisation with given moments, the first half of the PCA block."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import Weights, mapped
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._layers.linear import BatchNorm
from tfnpca.bijectors._base import LinearBijector, TensorLike, as_parameter, float_dtype
from tfnpca.bijectors._moments import as_rows, mean_and_variance

# A standard deviation below this share of the mean is the rounding error of a constant column.
_ROUNDING = 64 * np.finfo(np.float64).eps


class BatchNormBijector(LinearBijector):
    """Batch normalisation: `inverse(x) = scale * (x - mean) / sqrt(variance)`, with no offset.

    The moments are parameters, never read from the input, so densities are right for any batch.
    `from_data` computes them.

    Args:
        mean: `[..., n]`.
        variance: `[..., n]`, positive.
        scale: `[..., n]` or a scalar, positive. To learn it, pass a
            `tfp.util.TransformedVariable`.
        validate_args: Whether to check at run time that `variance` and `scale` are positive.
        name: A name for the ops.

    Example:
        >>> BatchNormBijector(mean=[1.0], variance=[4.0], scale=[3.0]).inverse([5.0]).numpy()
        array([6.], dtype=float32)
    """

    def __init__(
        self,
        mean: TensorLike,
        variance: TensorLike,
        scale: TensorLike = 1.0,
        validate_args: bool = False,
        name: str = "batch_norm",
    ) -> None:
        dtype = float_dtype(mean, variance, scale)
        self._mean = as_parameter(mean, dtype)
        self._variance = as_parameter(variance, dtype)
        self._scale = as_parameter(scale, dtype)
        parameters: dict[str, object] = {
            "mean": mean,
            "variance": variance,
            "scale": scale,
            "validate_args": validate_args,
            "name": name,
        }
        super().__init__(dtype, parameters)

    @classmethod
    def from_data(
        cls,
        X: TensorLike,
        scale: TensorLike = 1.0,
        *,
        validate_args: bool = False,
        name: str = "batch_norm",
    ) -> "BatchNormBijector":
        """The bijector whose `inverse` standardises these rows.

        Gradients flow through the moments. Inside `strategy.run` they belong to the global batch.

        Args:
            X: `[rows, n]`. A constant column gets a variance of 1.
            scale: `[n]` or a scalar, the standard deviation of the result.
            validate_args: As in the constructor.
            name: A name for the ops.

        Returns:
            A bijector with the dtype of `X`, or float32 if that is not a floating one.

        Raises:
            ValueError: If `X` has fewer than two axes.

        Example:
            >>> BatchNormBijector.from_data([[0.0], [4.0]]).inverse([[0.0], [4.0]]).numpy().ravel()
            array([-1.,  1.], dtype=float32)
        """
        x = as_rows(X)
        mean, variance = mean_and_variance(tf.cast(x, tf.float64))
        is_constant = variance <= tf.square(_ROUNDING * mean)
        variance = tf.where(is_constant, tf.ones_like(variance), variance)
        return cls(tf.cast(mean, x.dtype), tf.cast(variance, x.dtype), scale, validate_args, name)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, tfp.util.ParameterProperties]:
        def onto_positive() -> tfp.bijectors.Bijector:
            return tfp.bijectors.Softplus(low=np.finfo(tf.as_dtype(dtype).as_numpy_dtype).eps)

        vector = tfp.util.ParameterProperties(event_ndims=1)
        positive_vector = tfp.util.ParameterProperties(
            event_ndims=1, default_constraining_bijector_fn=onto_positive
        )
        return {"mean": vector, "variance": positive_vector, "scale": positive_vector}

    @property
    def mean(self) -> tf.Tensor:
        """What is subtracted."""
        return self._mean

    @property
    def variance(self) -> tf.Tensor:
        """The variance that is divided out."""
        return self._variance

    @property
    def scale(self) -> tf.Tensor:
        """The standard deviation of the result."""
        return self._scale

    def _weights(self) -> Weights:
        values = {"mean": self._mean, "variance": self._variance, "scale": self._scale}
        return mapped(tf.convert_to_tensor, values)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return BatchNorm().forward(TF, self._weights(), x)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        x, _ = BatchNorm().inverse_and_log_det(TF, self._weights(), y)
        return x

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        _, log_det = BatchNorm().inverse_and_log_det(TF, self._weights(), y)
        return log_det

    def _parameter_control_dependencies(self, is_init: bool) -> list[tf.Operation]:
        if not self.validate_args:
            return []
        weights = self._weights()
        return [
            tf.debugging.assert_positive(weights[name], f"`{name}` must be positive.")
            for name in ("variance", "scale")
        ]
