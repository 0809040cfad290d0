"""Runs a layer as a graph that is traced once, on blocks of rows, which bounds its memory."""

from functools import lru_cache, partial
from typing import Any

import tensorflow as tf

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, flatten, nest
from tfnpca._core.tensorflow_arrays import TF, exact_dtype, traced
from tfnpca._layers.base import Layer, Stack

_SMALL_BLOCK, _BLOCK, _LARGE_BLOCK = 32, 256, 1024


class GraphLayer(Layer):
    """Takes NumPy's arrays as well as TensorFlow's. `layer` may be a density.

    Attributes:
        xla: Whether to compile. Blocks are then padded to one of three sizes.
        single: Whether to compute in float32 whatever the input, which halves the graphs to save.
    """

    layer: Any
    xla: bool = False
    single: bool = False

    def _run(self, direction: str, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        dtype = tf.float32 if self.single else exact_dtype(x.dtype)
        flat = {name: TF.asarray(weight, dtype) for name, weight in flatten(w).items()}
        specs = tuple((name, tf.TensorSpec(value.shape, dtype)) for name, value in flat.items())
        rows = tf.TensorSpec([None, x.shape[1]], dtype)
        result = _graph(self.layer, direction, specs, rows, self.xla)(flat, TF.asarray(x, dtype))
        return tf.nest.map_structure(lambda part: xp.asarray(part, x.dtype), result)

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        return self._run("log_prob", xp, w, h)

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return self._run("draw", xp, w, noise)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer if name[0] != "_" else None, name)

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        return self._run("inverse_and_log_det", xp, w, x)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return self._run("forward", xp, w, z)


@lru_cache(maxsize=32)
def _plain(layer: Any, direction: str, specs: Any, rows: tf.TensorSpec) -> Any:
    def run(w: Weights, x: tf.Tensor) -> Any:
        if isinstance(layer, Layer):  # a stack gives each row its log-det
            return getattr(Stack((layer,)), direction)(TF, {"0": nest(w)}, x)
        return getattr(layer, direction)(TF, nest(w), x)

    return traced(run, dict(specs), rows)


@lru_cache(maxsize=32)
def _graph(layer: Any, direction: str, specs: Any, rows: tf.TensorSpec, xla: bool) -> Any:
    plain = _plain(layer, direction, specs, rows)
    inner = traced(lambda w, x: plain(w, x), dict(specs), rows, xla=True) if xla else plain
    return traced(partial(_over_blocks, inner, xla), dict(specs), rows)


def _over_blocks(function: Any, xla: bool, w: Weights, x: tf.Tensor) -> Any:
    count, features, size = tf.shape(x)[0], x.shape[1], _BLOCK
    if xla:  # large blocks keep the threads busier, unless their padding would undo that
        large = 4 * (-count % _LARGE_BLOCK) < count
        size = tf.where(large, _LARGE_BLOCK, tf.where(count <= _SMALL_BLOCK, _SMALL_BLOCK, _BLOCK))
    blocks = tf.maximum(1, (count + size - 1) // size)
    if not xla:
        size = tf.maximum(1, (count + blocks - 1) // blocks)
    stacked = tf.reshape(tf.pad(x, [[0, blocks * size - count], [0, 0]]), [blocks, size, features])
    dtypes = tf.nest.map_structure(lambda _: x.dtype, function.structured_outputs)
    options = {"parallel_iterations": 4, "fn_output_signature": dtypes}
    results = tf.map_fn(lambda block: function(w, block), stacked, **options)

    def rows(result: tf.Tensor) -> tf.Tensor:
        return tf.reshape(result, [-1, *result.shape[2:]])[:count]

    return tf.nest.map_structure(rows, results)


class GraphDensity(GraphLayer):
    @property
    def density(self) -> Any:
        return self.layer


def run_as_graph(method: Any, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
    return GraphLayer(method.__self__)._run(method.__name__, xp, w, x)
