"""Sums and rows of the global batch, inside `strategy.run`."""

from typing import Any

import tensorflow as tf


def replica_sum(value: Any) -> Any:
    """The sum of a nest of tensors over the replicas. Gradients flow through it."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return value
    placed = tf.nest.map_structure(tf.identity, value)  # a constant has no device of its own
    return context.all_reduce(tf.distribute.ReduceOp.SUM, placed)


def replica_rows(x: tf.Tensor) -> tf.Tensor:
    """The rows of all the replicas."""
    context = tf.distribute.get_replica_context()
    return x if context is None or context.num_replicas_in_sync == 1 else context.all_gather(x, 0)
