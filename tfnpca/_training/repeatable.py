"""Keeps a step's sums in one order, so that a seed gives one result.

On a CPU, TensorFlow's `AddN` starts from the first input whose memory it may reuse, and that
depends on which other operations have finished. Gradients are gathered with `AddN`, and Grappler's
arithmetic pass turns chains of additions into it. So here it is replaced, and that pass is off.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

_GRAPPLER_PASS = "arithmetic_optimization"


@contextmanager
def ordered_sums() -> Iterator[None]:
    """Put it around both the tracing of a graph and each call of it. It also decorates."""
    was_on = tf.config.optimizer.get_experimental_options().get(_GRAPPLER_PASS)
    tf.config.optimizer.set_experimental_options({_GRAPPLER_PASS: False})
    op_callbacks.add_op_callback(_add_in_order)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(_add_in_order)
        tf.config.optimizer.set_experimental_options({_GRAPPLER_PASS: was_on})


def _add_in_order(
    op_type: str, inputs: Sequence[tf.Tensor], *_: object, **__: object
) -> list[tf.Tensor] | None:
    """TensorFlow calls this for each new op, and uses any outputs that it returns."""
    if op_type == "AddN" and len(inputs) > 2:
        return [reduce(tf.add, inputs)]
    return None
