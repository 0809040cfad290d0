"""What a model of format 3 needs of TensorFlow, in a SavedModel or as a TFP distribution."""

from typing import Any

import tensorflow as tf

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import StatelessGenerator
from tfnpca._layers.graph import GraphDensity, run_as_graph
from tfnpca._saving.legacy.resampled import TRIES, Attempt

_PASSED = 1024  # rows in a block
_LONE_TRIES = 4


class GraphConditional(GraphDensity):
    def impute(self, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        return run_as_graph(self.density.impute, xp, w, x)


def _at(random: StatelessGenerator, turn: tf.Tensor) -> StatelessGenerator:
    """Another generator for each turn of a loop."""
    return StatelessGenerator(tf.random.fold_in(random.seed, turn), random.dtype)


def first_passed(attempt: Attempt, random: StatelessGenerator, count: Any) -> Any:
    """`count` rows that pass. A loop copies its rows at each turn, so each fills one block.

    TFP's auto-batched joints ask for a lone row, in thousands of copies of this at once.
    """
    room, tries = (1, _LONE_TRIES) if tf.get_static_value(count) == 1 else (_PASSED, TRIES)
    blocks = tf.maximum(1, (count + room - 1) // room)
    size = tf.minimum(count, room)

    def block(number: tf.Tensor) -> tf.Tensor:
        own = _at(random, number)

        def more(turn: tf.Tensor, filled: tf.Tensor, kept: Any) -> tuple[tf.Tensor, ...]:
            rows, passed = attempt(_at(own, turn), tries)
            ends = filled + tf.cumsum(tf.cast(passed, tf.int32))
            places = tf.where(passed, tf.minimum(ends - 1, room), room)  # into a bin
            kept = tf.zeros([room + 1, rows.shape[1]], rows.dtype) if kept is None else kept
            return turn + 1, ends[-1], tf.tensor_scatter_nd_update(kept, places[:, None], rows)

        first = more(tf.constant(0), tf.constant(0), None)
        return tf.while_loop(lambda _, filled, __: filled < size, more, first)[2][:-1]

    found = tf.map_fn(block, tf.range(blocks), fn_output_signature=random.dtype)
    return tf.reshape(found, [-1, found.shape[2]])[:count]
