"""The rotation onto principal axes, the second half of the PCA block."""

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import TF, exact_dtype
from tfnpca._layers.linear import Rotation
from tfnpca.bijectors._base import LinearBijector, TensorLike, as_parameter, float_dtype
from tfnpca.bijectors._moments import as_rows, principal_axes

_ORTHOGONAL_WITHIN = 1e-4  # how far `validate_args` lets an entry of RᵀR be from the identity's


class PCABijector(LinearBijector):
    """An orthogonal change of basis: `inverse(x) = x @ rotation`, with a log-det of zero.

    It never centres; put a `BatchNormBijector` in front of it for that. `from_data` computes the
    principal axes.

    Args:
        rotation: `[..., n, n]` orthogonal matrices whose columns are the axes.
        validate_args: Whether to check at run time that `rotation` is orthogonal.
        name: A name for the ops.

    Raises:
        ValueError: If `rotation` is not square.

    Example:
        >>> PCABijector([[0.0, 1.0], [1.0, 0.0]]).inverse([3.0, 4.0]).numpy()
        array([4., 3.], dtype=float32)
    """

    def __init__(
        self, rotation: TensorLike, validate_args: bool = False, name: str = "pca"
    ) -> None:
        dtype = float_dtype(rotation)
        self._rotation = as_parameter(rotation, dtype)
        shape = self._rotation.shape
        if not _may_be_square(shape):
            raise ValueError(f"`rotation` must have shape [..., n, n], got {shape}.")
        super().__init__(
            dtype, {"rotation": rotation, "validate_args": validate_args, "name": name}
        )

    @classmethod
    def from_data(
        cls, X: TensorLike, *, validate_args: bool = False, name: str = "pca"
    ) -> "PCABijector":
        """The principal axes of these rows, by descending variance, with scikit-learn's signs.

        No gradient flows through the axes. Inside `strategy.run` they belong to the global batch.

        Args:
            X: `[rows, n]`.
            validate_args: As in the constructor.
            name: A name for the ops.

        Returns:
            A bijector with the dtype of `X`, or float32 if that is not a floating one.

        Raises:
            ValueError: If `X` has fewer than two axes.

        Example:
            >>> pca = PCABijector.from_data([[3.0, 4.0], [-3.0, -4.0]])
            >>> pca.rotation.numpy()[:, 0]
            array([0.6, 0.8], dtype=float32)
        """
        return cls(principal_axes(as_rows(X)), validate_args=validate_args, name=name)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, tfp.util.ParameterProperties]:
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
    def rotation(self) -> tf.Tensor:
        """`[..., n, n]`: the axes, as columns."""
        return self._rotation

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        rotated = Rotation().forward(TF, self._weights(), self._as_matrices(x))
        return self._as_vectors(rotated, x)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        rotated, _ = Rotation().inverse_and_log_det(TF, self._weights(), self._as_matrices(y))
        return self._as_vectors(rotated, y)

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        return tf.zeros(tf.shape(self._rotation)[:-2], self.dtype)

    def _weights(self) -> Weights:
        return {"rotation": tf.cast(tf.convert_to_tensor(self._rotation), exact_dtype(self.dtype))}

    def _has_batch_shape(self) -> bool:
        return self._rotation.shape.rank != 2

    def _as_matrices(self, x: tf.Tensor) -> tf.Tensor:
        """One matrix of all the vectors or, to broadcast with many rotations, one for each."""
        features = self._rotation.shape[-1]
        x = tf.ensure_shape(x, x.shape[:-1].concatenate([features]))
        if self._has_batch_shape():
            matrices = x[..., tf.newaxis, :]
        else:
            matrices = tf.reshape(x, [-1, features or tf.shape(x)[-1]])
        return tf.cast(matrices, exact_dtype(self.dtype))

    def _as_vectors(self, matrices: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        """Undoes `_as_matrices(x)`."""
        matrices = tf.cast(matrices, x.dtype)
        if self._has_batch_shape():
            return matrices[..., 0, :]
        return tf.ensure_shape(tf.reshape(matrices, tf.shape(x)), x.shape)

    def _parameter_control_dependencies(self, is_init: bool) -> list[tf.Operation]:
        if not self.validate_args:
            return []
        rotation = tf.convert_to_tensor(self._rotation)
        gram = tf.matmul(rotation, rotation, transpose_a=True)
        error = tf.reduce_max(tf.abs(gram - tf.eye(tf.shape(gram)[-1], dtype=gram.dtype)))
        limit = tf.constant(_ORTHOGONAL_WITHIN, gram.dtype)
        return [tf.debugging.assert_less(error, limit, message="`rotation` must be orthogonal.")]


def _may_be_square(shape: tf.TensorShape) -> bool:
    """As far as the shape is known before a graph runs."""
    if shape.rank is None:
        return True
    return shape.rank >= 2 and shape[-1:].is_compatible_with(shape[-2:-1])
