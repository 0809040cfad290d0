"""The data that a Keras model is fitted on, for the passes over it that Keras does not make."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfnpca._core.errors import InputError, TrainingError
from tfnpca._core.tensorflow_arrays import graph

_ARRAY_BATCH = 256


class Moments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


def is_dataset(data: Any) -> bool:
    return isinstance(data, tf.data.Dataset | tf.distribute.DistributedDataset)


def spans_workers(strategy: tf.distribute.Strategy) -> bool:
    replicas = strategy.num_replicas_in_sync
    return bool(replicas > 1 and replicas > len(strategy.extended.worker_devices))


def as_array(data: Any) -> np.ndarray:
    """Rows that are in memory, in float32."""
    if not hasattr(data, "__array__") and not isinstance(data, list):
        raise InputError(
            f"The data must be an array or a tf.data.Dataset, got a {type(data).__name__}. The "
            "statistics need a second pass over it, so use tf.data.Dataset.from_generator."
        )
    return np.asarray(data, np.float32)


def rows_of(batch: Any) -> Any:
    """Any labels beside them are never read."""
    rows, _, weights = keras.utils.unpack_x_y_sample_weight(batch)
    if weights is not None:
        raise InputError("NeuralPCAFlow takes no sample weights.")
    return rows


class MomentPass:
    """Finds the moments of `function` of all the rows. Each replica reads only its own share."""

    def __init__(
        self, function: Callable[[Any], tf.Tensor], strategy: tf.distribute.Strategy
    ) -> None:
        def sums(batch: Any) -> tuple[tf.Tensor, ...]:
            x = tf.cast(function(batch), tf.float64)
            count = tf.cast(tf.shape(x)[0], tf.float64)
            return count, tf.reduce_sum(x, axis=0), tf.matmul(x, x, transpose_a=True)

        def step(batch: Any) -> list[tf.Tensor]:
            return [strategy.reduce("sum", part, None) for part in strategy.run(sums, (batch,))]

        self._strategy = strategy
        self._step = step
        self._graphs: dict[str, Any] = {}  # for each kind of batch

    def __call__(self, data: Any, steps: int | None = None) -> Moments:
        """`steps` is the most batches to read of a dataset."""
        if not is_dataset(data):
            data = tf.data.Dataset.from_tensor_slices(as_array(data)).batch(_ARRAY_BATCH)
            steps = None
        if isinstance(data, tf.data.Dataset):
            if steps is None and data.cardinality() == tf.data.INFINITE_CARDINALITY:
                raise InputError("The dataset has no end, so say how many steps to read of it.")
            data = data.take(steps or -1)
            steps = None
            if self._strategy.num_replicas_in_sync > 1:
                data = self._strategy.experimental_distribute_dataset(data)
        step = self._graphs.setdefault(str(data.element_spec), graph(self._step, data.element_spec))
        count, total, squares = 0.0, 0.0, 0.0
        for batch in islice(data, steps):
            more = [part.numpy() for part in step(batch)]
            count, total, squares = count + more[0], total + more[1], squares + more[2]
        if count < 2:
            raise InputError(f"The statistics need at least 2 rows, and the data has {count:.0f}.")
        if not np.isfinite(squares).all():
            raise TrainingError(
                "The flow gives values that are not finite. Look for NaN or extreme values in the "
                "data, or lower the learning rate."
            )
        mean = np.asarray(total / count)
        return Moments(mean, squares / count - np.outer(mean, mean))
