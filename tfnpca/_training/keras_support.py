"""What lets Keras train a TFP bijector, whose variables it cannot see by itself."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfnpca._core.errors import InputError
from tfnpca._core.specs import Weights


class Untracked:
    """Holds a dictionary as it is. Keras would wrap it, and look for things to save in it."""

    def __init__(self, value: Weights) -> None:
        self.value = value


class AfterEpoch(keras.callbacks.Callback):
    """Calibrates once after each epoch, before validation and the other callbacks."""

    def __init__(self, calibrate: Callable[[], None] | None) -> None:
        super().__init__()
        self._calibrate = calibrate
        self._is_due = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_due = True

    def on_test_begin(self, logs: Any = None) -> None:
        if self._is_due and self._calibrate:
            self._calibrate()
        self._is_due = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs["loss"] == 0:
            raise InputError(
                f"No batch had the {self.model.block.min_batch_size} rows that its statistics "
                "need. Use larger batches, and at least that many rows."
            )
        self.on_test_begin()


def keras_variable(name: str, variable: tf.Variable) -> keras.Variable:
    """It shares its value with `variable`."""
    options = {"dtype": variable.dtype.name, "trainable": variable.trainable, "autocast": False}
    wrapper = keras.Variable(variable, name=name.replace(".", "_"), **options)
    wrapper.constraint = variable.constraint  # such as the masks of an autoregressive network
    return wrapper
