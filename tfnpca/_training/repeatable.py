"""Keeps a step's sums in one order, so that a seed gives one result.

On a CPU, TensorFlow's `AddN` starts from the first input whose memory it may reuse, and that
depends on which other operations have finished. Gradients are gathered with it, and Grappler's
arithmetic pass turns chains of additions into it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

_PASS = "arithmetic_optimization"


def _in_pairs(kind: Any, inputs: Any, *_: Any, **__: Any) -> Any:
    return [reduce(tf.add, inputs)] if kind == "AddN" and len(inputs) > 2 else None


@contextmanager
def ordered_sums() -> Iterator[None]:
    """Goes around both the tracing of a graph and each call of it."""
    before = tf.config.optimizer.get_experimental_options().get(_PASS)
    tf.config.optimizer.set_experimental_options({_PASS: False})
    op_callbacks.add_op_callback(_in_pairs)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(_in_pairs)
        tf.config.optimizer.set_experimental_options({_PASS: before})
