"""The variables of a `NeuralPCAFlow`.

Keras cannot see a TFP bijector's variables, so each gets a `keras.Variable` that shares its value.
"""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.specs import Weights, flatten, mapped
from tfnpca._core.statistics import tail_sums
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.scaler import Scaler
from tfnpca._training.losses.base import DataStatistics
from tfnpca._training.objective import Objective
from tfnpca._training.pca_block import identity_block
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._pca import PCABijector


class Parameters:
    """Holds the variables as trees, and lists them for Keras.

    It is a plain object, so that Keras does not wrap the trees or look for things to save in them.

    Args:
        objective: The model's.
        weights: The variables of the flow under "flow", and of the PCA block under "block".
        base_scale: `[features]`, the σ to train on.

    Attributes:
        state: The loss terms' variables.
        learned: For Keras, the `weights`.
        frozen: For Keras, the block's statistics, in the order of `BlockStatistics`.
        measured: For Keras, the `state`.
    """

    def __init__(self, objective: Objective, weights: Weights, base_scale: np.ndarray) -> None:
        self._objective = objective
        self.weights = weights
        self.base_scale = base_scale
        state = self._loss_state(np.ones(len(base_scale)))
        self.state = mapped(partial(tf.Variable, trainable=False), state)

        self.learned = _keras_variables(self.weights)
        self.frozen = [
            keras.Variable(value, dtype="float64", trainable=False, autocast=False, name=name)
            for name, value in identity_block(base_scale)._asdict().items()
        ]
        self.measured = _keras_variables(self.state)

    def read_weights(self) -> Weights:
        """A copy of `weights`, as arrays."""
        return mapped(lambda variable: np.asarray(variable.numpy()), self.weights)

    def write_weights(self, weights: Weights) -> None:
        """Assigns any part of `weights`."""
        _assign(self.weights, weights)

    def set_linear_variances(self, variances: np.ndarray) -> None:
        """Tells the loss terms the variances of the data's linear principal components."""
        _assign(self.state, self._loss_state(variances))

    def freeze(self, block: BlockStatistics) -> None:
        """Sets the block's statistics."""
        for variable, value in zip(self.frozen, block, strict=True):
            variable.assign(value)

    def frozen_block(self) -> tuple[list[tfp.bijectors.Bijector], tfp.util.DeferredTensor]:
        """BatchNorm and the rotation, and σ. They are in float32, and follow the variables."""
        mean, variance, scale, rotation, base_scale = (
            tfp.util.DeferredTensor(variable.value, _to_float32, tf.float32)
            for variable in self.frozen
        )
        return [BatchNormBijector(mean, variance, scale), PCABijector(rotation)], base_scale

    def as_model(self, scaler: Scaler) -> FlowModel:
        """A copy of the model as plain data, behind a change of units."""
        block = BlockStatistics._make(np.asarray(variable.numpy()) for variable in self.frozen)
        return FlowModel.of(scaler, self._objective.flow.layers, self.read_weights()["flow"], block)

    def _loss_state(self, variances: np.ndarray) -> Weights:
        ones = np.ones(len(variances))  # the flow takes the data in its own units
        return self._objective.initial_state(DataStatistics(ones, ones, tail_sums(variances)))


def _keras_variables(tree: Weights) -> list[keras.Variable]:
    wrappers = []
    for name, variable in flatten(tree).items():
        wrapper = keras.Variable(
            variable,
            dtype=variable.dtype.name,
            trainable=variable.trainable,
            autocast=False,
            name=name.replace(".", "_"),
        )
        wrapper.constraint = variable.constraint  # such as the masks of an autoregressive network
        wrappers.append(wrapper)
    return wrappers


def _assign(variables: Weights, values: Weights) -> None:
    flat = flatten(variables)
    for name, value in flatten(values).items():
        flat[name].assign(value)


def _to_float32(value: tf.Tensor) -> tf.Tensor:
    return tf.cast(value, tf.float32)
