"""The rotation onto principal axes."""

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.tensorflow_arrays import TF, exact_dtype
from tfnpca._layers.linear import Rotation
from tfnpca.bijectors._base import Linear, as_parameter, float_dtype
from tfnpca.bijectors._moments import as_rows, principal_axes


class PCABijector(Linear):
    """An orthogonal change of basis: `inverse(x) = x @ rotation`, with a log-det of zero.

    It never centres; put a `BatchNormBijector` in front of it for that.

    Args:
        rotation: `[..., n, n]` orthogonal matrices whose columns are the axes.
        validate_args: Whether to check at run time that `rotation` is orthogonal.
        name: A name for the ops.

    >>> PCABijector([[0.0, 1.0], [1.0, 0.0]]).inverse([3.0, 4.0]).numpy()
    array([4., 3.], dtype=float32)
    """

    def __init__(self, rotation: Any, validate_args: bool = False, name: str = "pca") -> None:
        parameters = {"rotation": rotation, "validate_args": validate_args, "name": name}
        dtype = float_dtype(rotation)
        self._rotation = as_parameter(rotation, dtype)
        shape = self._rotation.shape
        if shape.rank is not None and (
            shape.rank < 2 or not shape[-1:].is_compatible_with(shape[-2:-1])
        ):
            raise ValueError(f"`rotation` must have shape [..., n, n], got {shape}.")
        super().__init__(dtype, parameters)

    @classmethod
    def from_data(cls, X: Any, *, validate_args: bool = False, name: str = "pca") -> "PCABijector":
        """The principal axes of `X`, `[rows, n]`, by descending variance.

        No gradient flows through the axes. Inside `strategy.run` they belong to the global batch.
        """
        return cls(principal_axes(as_rows(X)), validate_args=validate_args, name=name)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, Any]:
        def no_constraint() -> None:
            raise NotImplementedError("TFP has no bijector onto the orthogonal matrices.")

        return {
            "rotation": tfp.util.ParameterProperties(
                event_ndims=2,
                shape_fn=lambda shape: tf.concat([shape, shape[-1:]], axis=0),
                default_constraining_bijector_fn=no_constraint,
            )
        }

    @property
    def rotation(self) -> Any:
        """The axes, as columns."""
        return self._rotation

    def _rotate(self, x: tf.Tensor, *, back: bool) -> tf.Tensor:
        w = {"rotation": tf.cast(tf.convert_to_tensor(self._rotation), exact_dtype(self.dtype))}
        width = w["rotation"].shape[-1]
        x = tf.ensure_shape(x, x.shape[:-1].concatenate([width]))
        alone = w["rotation"].shape.rank == 2  # then one large product, not one for each row
        rows = tf.reshape(x, [-1, width or tf.shape(x)[-1]]) if alone else x[..., tf.newaxis, :]
        rows = tf.cast(rows, w["rotation"].dtype)
        y = (
            Rotation().forward(TF, w, rows)
            if back
            else Rotation().inverse_and_log_det(TF, w, rows)[0]
        )
        y = tf.cast(y, x.dtype)
        return tf.ensure_shape(tf.reshape(y, tf.shape(x)), x.shape) if alone else y[..., 0, :]

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return self._rotate(x, back=True)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return self._rotate(y, back=False)

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        return tf.zeros(tf.shape(self._rotation)[:-2], self.dtype)

    def _parameter_control_dependencies(self, is_init: bool) -> list[Any]:
        if not self.validate_args:
            return []
        rotation = tf.convert_to_tensor(self._rotation)
        gram = tf.matmul(rotation, rotation, transpose_a=True)
        error = tf.reduce_max(tf.abs(gram - tf.eye(tf.shape(gram)[-1], dtype=gram.dtype)))
        limit = tf.constant(1e-4, gram.dtype)
        return [tf.debugging.assert_less(error, limit, message="`rotation` must be orthogonal.")]
