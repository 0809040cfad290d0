"""Layers as TFP bijectors, and a user's bijector as a layer."""

from typing import Any, cast

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.base import Uncached
from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.namespace import TF, exact_dtype
from tfnpca._bijectors.pca import PCABijector
from tfnpca._errors import InputError
from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._specs import Weights, flatten, mapped, nest

_PUBLIC = {BatchNorm(): BatchNormBijector, Rotation(): PCABijector}


class Chain(Uncached, tfp.bijectors.Chain):
    """TFP's own keeps a cache, whatever its parts do."""


class LayerBijector(Uncached, tfp.bijectors.AutoCompositeTensorBijector):
    """A layer with its named weights, on vectors. The dtype follows the input."""

    def __init__(self, layer: Layer, names: str, weights: list[Any], name: str = "layer") -> None:
        parameters = {"layer": layer, "names": names, "weights": weights, "name": name}
        super().__init__(forward_min_event_ndims=1, parameters=parameters, name=name)
        self.layer, self.names, self.weights = layer, names, weights

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, Any]:
        return {}

    @property
    def bijector(self) -> tfp.bijectors.Bijector:
        """A user's own flow, as it was trained. No other layer has one."""
        return cast(Any, self.layer).flow.bijector

    def _run(self, direction: str, x: tf.Tensor) -> Any:
        pairs = zip(self.names.split(), self.weights, strict=True)
        rows = tf.cast(tf.reshape(x, [-1, x.shape[-1]]), exact_dtype(x.dtype))
        w = {"0": nest({name: TF.asarray(weight, rows.dtype) for name, weight in pairs})}
        result = getattr(Stack((self.layer,)), direction)(TF, w, rows)
        return tf.nest.map_structure(lambda part: tf.cast(part, x.dtype), result)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.reshape(self._run("generate", x), tf.shape(x)), x.shape)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.reshape(self._run("normalize", y)[0], tf.shape(y)), y.shape)

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._run("normalize", y)[1], tf.shape(y)[:-1])


def as_bijector(layer: Layer, weights: Weights, dtype: Any) -> tfp.bijectors.Bijector:
    if layer in _PUBLIC:
        return _PUBLIC[layer](**mapped(lambda weight: TF.asarray(weight, dtype), weights))
    flat = flatten(weights)
    return LayerBijector(layer, " ".join(flat), list(flat.values()))


def gaussian_behind(
    bijectors: list[tfp.bijectors.Bijector], scale: tf.Tensor
) -> tfp.distributions.TransformedDistribution:
    """The paper's density: N(0, diag scale²) through bijectors, listed from the data's side."""
    base = tfp.distributions.MultivariateNormalDiag(scale_diag=scale)
    return tfp.distributions.TransformedDistribution(base, Chain(bijectors))


def from_leading(block: tfp.distributions.TransformedDistribution, z: tf.Tensor) -> tf.Tensor:
    """`block.bijector.forward` of a few leading components, at the cost of only those."""
    batch_norm, pca = block.bijector.bijectors
    return batch_norm.forward(Rotation().generate(TF, {"rotation": pca.rotation}, z))


class UsersFlow:
    """What the layer `Custom` runs: a user's bijector, whose `inverse` maps data to latent."""

    def __init__(self, bijector: tfp.bijectors.Bijector, features: int) -> None:
        self.bijector, self.dtype = bijector, bijector.dtype or tf.float32
        # Watching a call finds weights that `trainable_variables` misses, such as Keras 3 layers'.
        with tf.GradientTape() as tape:
            try:
                shape = bijector.inverse(tf.zeros([2, features], self.dtype)).shape
            except (ValueError, TypeError, tf.errors.OpError) as error:
                raise InputError(f"The flow refuses rows of {features} columns: {error}") from error
        if shape != (2, features):
            raise InputError(f"The flow must keep the shape of a row, but gives {shape[1:]}.")
        found = [*tape.watched_variables(), *bijector.variables]
        self.weights = list({id(variable): variable for variable in found}.values())

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y = tf.identity(x)  # a fresh tensor misses TFP's cache
        log_det = self.bijector.inverse_log_det_jacobian(y, 1) + tf.zeros_like(y[:, 0])
        return self.bijector.inverse(y), log_det

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return self.bijector.forward(tf.identity(z))
