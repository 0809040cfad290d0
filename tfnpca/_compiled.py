"""Runs a flow under XLA on any number of rows, without compiling again for each number."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tfnpca._bijectors.base import Layer
from tfnpca._config import Config

_SMALL_BLOCK = 32
_BLOCK = 256
_LARGE_BLOCK = 1024


def suits_xla(config: Config) -> bool:
    """XLA speeds up splines and slows convolutions, and a user's bijector may not compile."""
    return config.architecture not in ("multiscale", "custom", "identity")


def graph(function: Callable[..., Any], *specs: tf.TensorSpec, xla: bool = False) -> Any:
    # TensorFlow counts traces for each code object, and would warn of retracing after a few fits.
    # A partial has none, so each graph is counted on its own.
    return tf.function(partial(function), specs or None, autograph=False, jit_compile=xla)


def traced(function: Callable[..., Any], *specs: tf.TensorSpec, xla: bool = False) -> Any:
    """A finished graph. A `tf.function` in its place would be traced again on saving."""
    return graph(function, xla=xla).get_concrete_function(*specs)


class FlowGraphs(tf.Module):
    """The flow's two directions as float32 graphs, traced once."""

    def __init__(self, flow: Layer, features: int) -> None:
        super().__init__()
        self.weights = list(flow.weights)
        rows = tf.TensorSpec([None, features], tf.float32)
        self.normalize = traced(flow.normalize, rows)
        self.generate = traced(flow.generate, rows)

    def blockwise(
        self, features: int, *, xla: bool, fitted: bool = False
    ) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Both directions on blocks of rows, which also bounds their memory.

        Args:
            features: The width of a row.
            xla: Whether to compile. Blocks are then padded to a fixed size.
            fitted: Whether the block's size follows the number of rows, at the cost of up to two
                more compilations.
        """
        rows = tf.TensorSpec([None, features], tf.float32)

        def wrap(direction: Any) -> Callable[..., Any]:
            inner = traced(lambda x: direction(x), rows, xla=True) if xla else direction
            loop = traced(lambda x: _over_blocks(inner, x, xla, fitted), rows)

            def run(x: tf.Tensor) -> Any:
                result = loop(tf.cast(x, tf.float32))
                return tf.nest.map_structure(lambda part: tf.cast(part, x.dtype), result)

            return run

        return wrap(self.normalize), wrap(self.generate)


def _fitted_block(count: tf.Tensor) -> tf.Tensor:
    """Large blocks keep the threads busier, and are used unless their padding would undo that."""
    large = 4 * (-count % _LARGE_BLOCK) < count
    return tf.where(large, _LARGE_BLOCK, tf.where(count <= _SMALL_BLOCK, _SMALL_BLOCK, _BLOCK))


def _over_blocks(function: Any, x: tf.Tensor, pad: bool, fitted: bool) -> Any:
    count, features = tf.shape(x)[0], x.shape[1]
    size = _fitted_block(count) if fitted else _BLOCK
    blocks = tf.maximum(1, (count + size - 1) // size)
    if not pad:
        size = tf.maximum(1, (count + blocks - 1) // blocks)
    stacked = tf.reshape(tf.pad(x, [[0, blocks * size - count], [0, 0]]), [blocks, size, features])
    outputs = function.structured_outputs
    dtypes = tf.nest.map_structure(lambda _: tf.float32, outputs)
    results = tf.map_fn(
        lambda block: function(block), stacked, fn_output_signature=dtypes, parallel_iterations=4
    )

    def rows(result: tf.Tensor) -> tf.Tensor:
        return tf.reshape(result, [-1, features] if result.shape.rank == 3 else [-1])[:count]

    return tf.nest.map_structure(rows, results)
