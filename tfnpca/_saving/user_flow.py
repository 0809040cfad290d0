"""A user's own bijector in a SavedModel. Its code is not saved, so its graphs stand in for it."""

from functools import partial
from typing import NoReturn

import tensorflow as tf

from tfnpca._core.tensorflow_arrays import TF, traced
from tfnpca._layers.external import UserFlow


def flow_module(layer: UserFlow, features: int) -> tf.Module:
    """The bijector's weights and its two directions. Their names are part of the format."""
    rows = tf.TensorSpec([None, features])
    module = tf.Module()
    module.weights = list(layer.flow.weights)
    module.normalize = traced(partial(layer.inverse_and_log_det, TF, {}), rows)
    module.generate = traced(partial(layer.forward, TF, {}), rows)
    return module


class SavedFlow:
    """A loaded `flow_module`, as the layer `UserFlow` runs it."""

    dtype = tf.float32

    def __init__(self, module: tf.Module) -> None:
        self._module = module
        self.weights = module.weights

    def __reduce__(self) -> NoReturn:
        raise TypeError("A loaded model's custom flow is a graph, and cannot be pickled or copied.")

    def inverse_and_log_det(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._module.normalize(x)

    def forward(self, z: tf.Tensor) -> tf.Tensor:
        return self._module.generate(z)
