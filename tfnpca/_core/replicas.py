"""Sums and rows of the global batch, inside `strategy.run`. With one replica they do nothing."""

from typing import TypeVar

import tensorflow as tf

Nest = TypeVar("Nest")


def replica_sum(value: Nest) -> Nest:
    """The sum of a tensor, or of each in a nest, over the replicas. Gradients flow through it."""
    if _is_alone():
        return value
    placed = tf.nest.map_structure(tf.identity, value)  # a constant has no device of its own
    return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, placed)


def replica_rows(x: tf.Tensor) -> tf.Tensor:
    """The rows of all the replicas, in the replicas' order."""
    if _is_alone():
        return x
    return tf.distribute.get_replica_context().all_gather(x, axis=0)


def _is_alone() -> bool:
    context = tf.distribute.get_replica_context()
    return context is None or context.num_replicas_in_sync == 1
