"""Moments of the global batch: inside `strategy.run` they are reduced across the replicas."""

import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca.bijectors._base import TensorLike, float_dtype


def as_rows(data: TensorLike) -> tf.Tensor:
    """`[..., n]` data as a floating `[rows, n]` tensor."""
    x = tf.convert_to_tensor(data)
    if x.shape.rank is not None and x.shape.rank < 2:
        raise ValueError(f"Expected data of shape [rows, features], got shape {x.shape}.")
    width = x.shape[-1] if x.shape[-1] is not None else tf.shape(x)[-1]
    return tf.reshape(tf.cast(x, float_dtype(x)), [-1, width])


def centre(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The centred rows, their mean and the global row count."""
    local_count = tf.cast(tf.shape(x)[0], x.dtype)
    count, total = replica_sum([local_count, tf.reduce_sum(x, axis=0)])
    mean = total / count
    return x - mean, mean, count


def mean_and_variance(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of each column of `[rows, n]`."""
    centred, mean, count = centre(x)
    return mean, replica_sum(tf.reduce_sum(tf.square(centred), axis=0)) / count


def principal_axes(x: tf.Tensor) -> tf.Tensor:
    """Eigenvectors of the covariance as columns, by descending variance, with no gradient.

    Signs follow scikit-learn: the largest entry of each axis is positive.
    """
    centred, _, count = centre(tf.cast(tf.stop_gradient(x), tf.float64))
    covariance = replica_sum(tf.matmul(centred, centred, transpose_a=True)) / count
    # A non-finite batch must give a non-finite loss, which a caller can skip; eigh would raise.
    covariance = tf.where(tf.math.is_finite(covariance), covariance, tf.zeros_like(covariance))
    _, ascending = tf.linalg.eigh(covariance)
    axes = tf.reverse(ascending, axis=[1])
    is_negative = tf.reduce_max(axes, axis=0) < -tf.reduce_min(axes, axis=0)
    return tf.stop_gradient(tf.cast(tf.where(is_negative, -axes, axes), x.dtype))
