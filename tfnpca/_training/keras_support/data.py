"""The data that a Keras model is fitted on, and the passes over it that Keras does not make."""

import math
from collections.abc import Callable
from itertools import islice
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfnpca._core.errors import InputError, TrainingError
from tfnpca._core.tensorflow_arrays import TF, graph

Dataset: TypeAlias = tf.data.Dataset | tf.distribute.DistributedDataset
Data: TypeAlias = ArrayLike | Dataset
KerasBatch: TypeAlias = tf.Tensor | tuple[tf.Tensor, ...]  # rows, perhaps with labels

_ARRAY_BATCH_SIZE = 256  # in a pass over an array


def is_dataset(data: Data) -> bool:
    return isinstance(data, Dataset)


def as_array(data: Data) -> np.ndarray:
    """Rows that are in memory, in float32."""
    if not hasattr(data, "__array__") and not isinstance(data, list):
        raise InputError(
            f"The data must be an array or a tf.data.Dataset, got a {type(data).__name__}. The "
            "statistics need a second pass over it, so use tf.data.Dataset.from_generator."
        )
    return np.asarray(data, np.float32)


def flat_rows(batch: KerasBatch, event_shape: tuple[int, ...]) -> tf.Tensor:
    """`[rows, features]`, in float32. Any labels in the batch are never read."""
    rows, _, sample_weights = keras.utils.unpack_x_y_sample_weight(batch)
    if sample_weights is not None:
        raise InputError("NeuralPCAFlow takes no sample weights.")
    x = TF.asarray(rows, tf.float32)
    if not x.shape[1:].is_compatible_with(event_shape):
        raise InputError(
            f"A batch must have the shape [rows, *{event_shape}], and this one has {x.shape}. "
            "Is the dataset batched?"
        )
    return tf.reshape(x, [-1, math.prod(event_shape)])


class MomentPass:
    """Finds the moments of a function of all the rows. Each replica reads only its own share.

    Args:
        function: From a batch to `[rows, features]`.
        strategy: The model's.
    """

    def __init__(
        self, function: Callable[[KerasBatch], tf.Tensor], strategy: tf.distribute.Strategy
    ) -> None:
        self._function = function
        self._strategy = strategy
        # One graph for each kind of batch.
        self._graphs: dict[str, Callable[[KerasBatch], list[tf.Tensor]]] = {}

    def __call__(self, data: Data, steps: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance, over an array or at most `steps` batches of a dataset."""
        dataset, steps = self._as_dataset(data, steps)
        kind = str(dataset.element_spec)
        if kind not in self._graphs:
            self._graphs[kind] = graph(self._global_sums, dataset.element_spec)

        count = total = products = 0.0
        for batch in islice(dataset, steps):
            batch_count, batch_total, batch_products = self._graphs[kind](batch)
            count += batch_count.numpy()
            total += batch_total.numpy()
            products += batch_products.numpy()

        if count < 2:
            raise InputError(f"The statistics need at least 2 rows, and the data has {count:.0f}.")
        if not np.isfinite(products).all():
            raise TrainingError(
                "The flow gives values that are not finite. Look for NaN or extreme values in the "
                "data, or lower the learning rate."
            )
        mean = np.asarray(total / count)
        return mean, products / count - np.outer(mean, mean)

    def _as_dataset(self, data: Data, steps: int | None) -> tuple[Dataset, int | None]:
        """Batches for the replicas, and how many to read if they do not end by themselves."""
        if isinstance(data, tf.distribute.DistributedDataset):
            return data, steps
        if not isinstance(data, tf.data.Dataset):
            dataset = tf.data.Dataset.from_tensor_slices(as_array(data)).batch(_ARRAY_BATCH_SIZE)
        elif steps is None and data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise InputError("The dataset has no end, so say how many steps to read of it.")
        else:
            dataset = data.take(steps) if steps else data
        if self._strategy.num_replicas_in_sync > 1:
            dataset = self._strategy.experimental_distribute_dataset(dataset)
        return dataset, None

    def _global_sums(self, batch: KerasBatch) -> list[tf.Tensor]:
        sums = self._strategy.run(self._sums, (batch,))
        return [self._strategy.reduce("sum", part, None) for part in sums]

    def _sums(self, batch: KerasBatch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The number of rows, their sum, and the sum of their outer products, in float64."""
        x = tf.cast(self._function(batch), tf.float64)
        count = tf.cast(tf.shape(x)[0], tf.float64)
        return count, tf.reduce_sum(x, axis=0), tf.matmul(x, x, transpose_a=True)
