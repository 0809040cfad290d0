"""Flows that tfnpca did not build: a user's own bijector, live or reloaded from a SavedModel."""

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.base import Layer, zero_log_det
from tfnpca._errors import InputError


class CustomFlow(Layer):
    """Runs a user's bijector on standardised columns. Its `inverse` maps data to latent."""

    def __init__(self, bijector: tfp.bijectors.Bijector, features: int) -> None:
        dtype = bijector.dtype or tf.float32
        # Watching a call finds weights that `trainable_variables` misses, such as Keras 3 layers'.
        with tf.GradientTape() as tape:
            try:
                shape = bijector.inverse(tf.zeros([2, features], dtype)).shape
            except (ValueError, TypeError, tf.errors.OpError) as error:
                raise InputError(
                    f"The flow does not accept rows of {features} columns: {error}"
                ) from error
        if shape != (2, features):
            raise InputError(f"The flow must keep the shape of a row, but gives {shape[1:]}.")
        found = [*tape.watched_variables(), *bijector.variables]
        super().__init__(list({id(variable): variable for variable in found}.values()))
        self._get = lambda: bijector  # out of the tracker's sight, since its parts may not save
        self._flow_dtype = dtype

    @property
    def bijector(self) -> tfp.bijectors.Bijector:
        return self._get()

    def _input(self, x: tf.Tensor) -> tf.Tensor:
        return tf.identity(tf.cast(x, self._flow_dtype))  # a fresh tensor misses TFP's cache

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y = self._input(x)
        z, log_det = self.bijector.inverse(y), self.bijector.inverse_log_det_jacobian(y, 1)
        return tf.cast(z, x.dtype), zero_log_det(x) + tf.cast(log_det, x.dtype)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.bijector.forward(self._input(z)), z.dtype)


class RestoredFlow(Layer):
    """A user's bijector as the SavedModel's graph of it: opening it runs no code of theirs."""

    def __init__(self, graph: Any) -> None:
        super().__init__(list(graph.weights))
        self._graph = graph

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        z, log_det = self._graph.normalize(tf.cast(x, tf.float32))
        return tf.cast(z, x.dtype), tf.cast(log_det, x.dtype)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._graph.generate(tf.cast(z, tf.float32)), z.dtype)
