"""Layers as TFP bijectors."""

import copy
import math
from functools import partial
from typing import Any, cast

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import Weights, flatten, mapped, nest
from tfnpca._core.tensorflow_arrays import TF, exact_dtype
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.linear import BatchNorm, Rotation
from tfnpca.bijectors._base import Uncached
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._pca import PCABijector

_PUBLIC = {BatchNorm(): BatchNormBijector, Rotation(): PCABijector}


class Chain(Uncached, tfp.bijectors.Chain):
    """TFP's own keeps a cache, whatever its parts do."""


class LayerBijector(Uncached, tfp.bijectors.AutoCompositeTensorBijector):
    """A layer with its named weights. The dtype follows the input.

    Args:
        layer: Its `inverse_and_log_det` is the bijector's `inverse`.
        names: Those of the weights, with spaces between.
        weights: Variables or tensors.
        event_shape: Of the data and the latent values, which the layer takes flattened. By
            default they are vectors.
        name: A name for the ops.
    """

    def __init__(
        self,
        layer: Layer,
        names: str,
        weights: list[Any],
        event_shape: tuple[int, ...] | None = None,
        name: str = "layer",
    ) -> None:
        parameters = {"layer": layer, "names": names, "weights": weights}
        parameters |= {"event_shape": event_shape, "name": name}
        self._rank = len(event_shape) if event_shape else 1
        super().__init__(forward_min_event_ndims=self._rank, parameters=parameters, name=name)
        self.layer, self.names, self.weights = layer, names, weights
        self.event_shape = event_shape and tuple(event_shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.parameters), ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "LayerBijector":
        return type(self)(**copy.deepcopy(dict(self.parameters), memo))

    def named_weights(self) -> Weights:
        return nest(dict(zip(self.names.split(), self.weights, strict=True)))

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, Any]:
        return {}

    @property
    def bijector(self) -> tfp.bijectors.Bijector:
        """A user's own flow, as it was trained. No other layer has one."""
        return cast(Any, self.layer).flow.bijector

    def _run(self, direction: str, x: tf.Tensor) -> Any:
        if self.event_shape:
            x = tf.ensure_shape(x, x.shape[: -self._rank].concatenate(self.event_shape))
        width = math.prod(self.event_shape or [x.shape[-1]])
        rows = tf.cast(tf.reshape(x, [-1, width]), exact_dtype(x.dtype))
        w = {"0": mapped(lambda weight: TF.asarray(weight, rows.dtype), self.named_weights())}
        result = getattr(Stack((self.layer,)), direction)(TF, w, rows)
        return tf.nest.map_structure(lambda part: tf.cast(part, x.dtype), result)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.reshape(self._run("forward", x), tf.shape(x)), x.shape)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(
            tf.reshape(self._run("inverse_and_log_det", y)[0], tf.shape(y)), y.shape
        )

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._run("inverse_and_log_det", y)[1], tf.shape(y)[: -self._rank])


def as_bijector(layer: Layer, weights: Weights, dtype: Any) -> tfp.bijectors.Bijector:
    if layer in _PUBLIC:
        return _PUBLIC[layer](**mapped(lambda weight: TF.asarray(weight, dtype), weights))
    flat = flatten(weights)
    return LayerBijector(layer, " ".join(flat), list(flat.values()))


def as_variables(weights: Weights) -> Weights:
    """Those in float32 are trainable, and the others are constants. A variable stays as it is."""

    def variable(value: Any) -> tf.Variable:
        if isinstance(value, tf.Variable):
            return value
        return tf.Variable(value, trainable=value.dtype == "float32")

    return mapped(variable, weights)


def trainable_bijector(
    layer: Layer, weights: Weights, event_shape: tuple[int, ...], name: str = "layer"
) -> LayerBijector:
    """With variables that start at these weights."""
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
