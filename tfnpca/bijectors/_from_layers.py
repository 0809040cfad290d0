"""Turns layers and their weights into TFP bijectors. `_to_layers` goes the other way."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.arrays import DType
from tfnpca._core.specs import Weights, flatten, mapped, nest
from tfnpca._core.tensorflow_arrays import TF, exact_dtype
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.external import UserFlow
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca.bijectors._base import Uncached
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._pca import PCABijector

_PUBLIC_BIJECTORS = {BatchNorm(): BatchNormBijector, Rotation(): PCABijector}


class Chain(Uncached, tfp.bijectors.Chain):
    """TFP's `Chain` without its cache, which it keeps whatever its parts do."""


class LayerBijector(Uncached, tfp.bijectors.AutoCompositeTensorBijector):
    """A layer with its weights. The dtype follows the input.

    TFP takes a bijector's arguments apart to copy, hash and trace it, so the weights come as a flat
    list, and their names as one string.

    Args:
        layer: Its `inverse_and_log_det` is the bijector's `inverse`.
        names: The weights' dotted names, with spaces between.
        weights: Variables or tensors.
        event_shape: Of the data and the latent values, which the layer takes flattened. By
            default they are vectors.
        name: A name for the ops.
    """

    def __init__(
        self,
        layer: Layer,
        names: str,
        weights: list[tf.Variable],
        event_shape: tuple[int, ...] | None = None,
        name: str = "layer",
    ) -> None:
        parameters = {
            "layer": layer,
            "names": names,
            "weights": weights,
            "event_shape": event_shape,
            "name": name,
        }
        self._rank = len(event_shape) if event_shape else 1
        super().__init__(forward_min_event_ndims=self._rank, parameters=parameters, name=name)
        self.layer = layer
        self.names = names
        self.weights = weights
        self.event_shape = tuple(event_shape) if event_shape else None

    def __reduce__(self) -> tuple[Callable[[], "LayerBijector"], tuple[()]]:
        return partial(type(self), **self.parameters), ()

    def __deepcopy__(self, memo: dict[int, object]) -> "LayerBijector":
        return type(self)(**copy.deepcopy(dict(self.parameters), memo))

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, tfp.util.ParameterProperties]:
        return {}

    def named_weights(self) -> Weights:
        """The weights as the tree that the layer takes."""
        return nest(dict(zip(self.names.split(), self.weights, strict=True)))

    @property
    def bijector(self) -> tfp.bijectors.Bijector:
        """A user's own flow, as it was trained. No other layer has one."""
        if not isinstance(self.layer, UserFlow):
            raise AttributeError("Only a user's own flow has a bijector within it.")
        return self.layer.flow.bijector

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        rows = self._as_rows(x)
        data = self.layer.forward(TF, self._weights_as(rows.dtype), rows)
        return _shaped_like(data, x)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        latent, _ = self._inverse_and_log_det(y)
        return _shaped_like(latent, y)

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        _, log_det = self._inverse_and_log_det(y)
        return tf.reshape(tf.cast(log_det, y.dtype), tf.shape(y)[: -self._rank])

    def _inverse_and_log_det(self, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = self._as_rows(y)
        stack = Stack((self.layer,))  # which gives each row its log-det
        return stack.inverse_and_log_det(TF, {"0": self._weights_as(rows.dtype)}, rows)

    def _as_rows(self, x: tf.Tensor) -> tf.Tensor:
        """`[rows, features]`, in the dtype to compute in."""
        if self.event_shape:
            x = tf.ensure_shape(x, x.shape[: -self._rank].concatenate(self.event_shape))
        features = math.prod(self.event_shape or [x.shape[-1]])
        return tf.cast(tf.reshape(x, [-1, features]), exact_dtype(x.dtype))

    def _weights_as(self, dtype: tf.DType) -> Weights:
        return mapped(partial(TF.asarray, dtype=dtype), self.named_weights())


def _shaped_like(rows: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """With the dtype and the shape of `x`, also as far as a graph knows that shape."""
    return tf.ensure_shape(tf.reshape(tf.cast(rows, x.dtype), tf.shape(x)), x.shape)


def as_bijector(layer: Layer, weights: Weights, dtype: DType) -> tfp.bijectors.Bijector:
    """The layer's public bijector in this dtype or, if it has none, a `LayerBijector`."""
    if layer in _PUBLIC_BIJECTORS:
        return _PUBLIC_BIJECTORS[layer](**mapped(partial(TF.asarray, dtype=dtype), weights))
    flat = flatten(weights)
    return LayerBijector(layer, " ".join(flat), list(flat.values()))


def as_variables(weights: Weights) -> Weights:
    """Those in float32 are trainable, and the others are constants. A variable stays as it is."""

    def variable(value: np.ndarray | tf.Variable) -> tf.Variable:
        if isinstance(value, tf.Variable):
            return value
        return tf.Variable(value, trainable=value.dtype == "float32")

    return mapped(variable, weights)


def trainable_bijector(
    layer: Layer, weights: Weights, event_shape: tuple[int, ...], name: str = "layer"
) -> LayerBijector:
    """With new variables that start at these weights."""
    flat = flatten(as_variables(weights))
    return LayerBijector(layer, " ".join(flat), list(flat.values()), event_shape, name)


def gaussian_behind(
    bijectors: list[tfp.bijectors.Bijector], scale: tf.Tensor
) -> tfp.distributions.TransformedDistribution:
    """The paper's density: N(0, diag scale²) through bijectors, listed from the data's side."""
    base = tfp.distributions.MultivariateNormalDiag(scale_diag=scale)
    return tfp.distributions.TransformedDistribution(base, Chain(bijectors))


def from_leading(block: tfp.distributions.TransformedDistribution, z: tf.Tensor) -> tf.Tensor:
    """`block.bijector.forward` of a few leading components, at the cost of only those."""
    batch_norm, pca = block.bijector.bijectors
    return batch_norm.forward(Rotation().forward(TF, {"rotation": pca.rotation}, z))
