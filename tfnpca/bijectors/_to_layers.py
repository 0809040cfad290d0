"""Turns any TFP bijector into layers, which training, saving and NumPy can run."""

import math
from collections.abc import Iterator
from contextlib import suppress

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.errors import InputError
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer
from tfnpca._layers.coupling import Couplings
from tfnpca._layers.external import UserFlow
from tfnpca.bijectors._from_layers import LayerBijector, trainable_bijector

_REFUSALS = (ValueError, TypeError, tf.errors.OpError)  # what a bijector raises for unfit rows


class BijectorAdapter:
    """What the layer `UserFlow` runs: a user's bijector, whose `inverse` maps data to latent.

    It takes and gives vectors, whatever the shapes of the bijector's own events.

    Attributes:
        bijector: The user's.
        dtype: The one that it computes in.
        weights: Its variables, each once.
    """

    def __init__(self, bijector: tfp.bijectors.Bijector, event_shape: tuple[int, ...]) -> None:
        self.bijector = bijector
        self.dtype = bijector.dtype or _accepted_dtype(bijector, event_shape)
        self._data_shape = event_shape
        self._features = math.prod(event_shape)
        # Watching a call finds weights that `trainable_variables` misses, such as Keras 3 layers'.
        with tf.GradientTape() as tape:
            try:
                latent = bijector.inverse(tf.zeros([2, *event_shape], self.dtype))
            except _REFUSALS as error:
                raise InputError(
                    f"The flow refuses rows of shape {event_shape}: {error}"
                ) from error
        self._latent_shape = tuple(latent.shape[1:])
        if math.prod(self._latent_shape) != self._features:
            raise InputError(f"The flow must keep the size of a row, but gives {latent.shape[1:]}.")
        variables = [*tape.watched_variables(), *bijector.variables]
        self.weights = list({id(variable): variable for variable in variables}.values())

    def _vectors(self, values: tf.Tensor) -> tf.Tensor:
        """Some of TFP's bijectors lose the static shape in a graph, and this restores it."""
        return tf.reshape(values, [-1, self._features])

    def inverse_and_log_det(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y = tf.identity(tf.reshape(x, [-1, *self._data_shape]))  # a new tensor misses TFP's cache
        latent = self.bijector.inverse(y)
        log_det = self.bijector.inverse_log_det_jacobian(y, len(self._data_shape))
        each_rows = log_det + tf.zeros_like(x[:, 0])  # a constant Jacobian gives a scalar
        return self._vectors(latent), tf.reshape(each_rows, [-1])

    def forward(self, z: tf.Tensor) -> tf.Tensor:
        latent = tf.identity(tf.reshape(z, [-1, *self._latent_shape]))
        return self._vectors(self.bijector.forward(latent))


def _accepted_dtype(bijector: tfp.bijectors.Bijector, event_shape: tuple[int, ...]) -> tf.DType:
    """For a bijector that names no dtype, such as a `Chain`: float32, unless only float64 works."""
    for dtype in (tf.float32, tf.float64):
        with suppress(*_REFUSALS):
            bijector.inverse(tf.zeros([2, *event_shape], dtype))
            return dtype
    return tf.float32


def on_float32(
    bijector: tfp.bijectors.Bijector, layers: tuple[Layer, ...], event_shape: tuple[int, ...]
) -> tfp.bijectors.Bijector:
    """The bijector itself if it takes float32, or else one that casts on the way in and out.

    Args:
        bijector: Any.
        layers: What `as_layers` made of it.
        event_shape: The shape of one row.
    """
    match layers:
        case (UserFlow() as layer,) if layer.flow.dtype != tf.float32:
            variables = {str(i): variable for i, variable in enumerate(layer.flow.weights)}
            return trainable_bijector(layer, variables, event_shape, "cast_flow")
    return bijector


def chained(bijector: tfp.bijectors.Bijector) -> Iterator[tfp.bijectors.Bijector]:
    """The parts of nested chains, from the data's side."""
    if isinstance(bijector, tfp.bijectors.Chain):
        for part in bijector.bijectors:
            yield from chained(part)
    else:
        yield bijector


def as_layers(
    bijector: tfp.bijectors.Bijector, event_shape: tuple[int, ...]
) -> tuple[tuple[Layer, ...], Weights]:
    """The layers, and the bijector's own variables by each layer's place.

    A chain of our bijectors gives their layers. Any other bijector becomes one `UserFlow` layer.
    """
    parts = list(chained(bijector))
    if not all(isinstance(part, LayerBijector) for part in parts):
        adapter = BijectorAdapter(bijector, event_shape)
        numbered = {str(i): variable for i, variable in enumerate(adapter.weights)}
        return (UserFlow(adapter),), {"0": numbered}

    layers: list[Layer] = []
    variables: list[Weights] = []
    for part in parts:
        if part.event_shape not in (None, event_shape):
            raise InputError(
                f"The flow is for rows of shape {part.event_shape}, not {event_shape}."
            )
        layer = part.layer
        weights = part.named_weights()
        # Neighbouring couplings run as one layer, which moves less data between them.
        if isinstance(layer, Couplings) and layers and isinstance(layers[-1], Couplings):
            before = layers[-1].couplings
            layers[-1] = Couplings(before + layer.couplings)
            for place, coupling_weights in weights.items():
                variables[-1][str(len(before) + int(place))] = coupling_weights
        else:
            layers.append(layer)
            variables.append(weights)
    return tuple(layers), {str(place): weights for place, weights in enumerate(variables)}
