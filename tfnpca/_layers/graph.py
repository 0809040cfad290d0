"""Runs a layer or a density as a TensorFlow graph that is traced once, on blocks of rows.

The blocks bound its memory. The graph takes NumPy's arrays as well as tensors, so this is also how
NumPy runs a layer that is not portable.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, flatten, nest
from tfnpca._core.tensorflow_arrays import (
    TF,
    SpecMethod,
    even_block_size,
    exact_dtype,
    map_blocks,
    traced,
)
from tfnpca._layers.base import Layer, Stack

T = TypeVar("T")
WeightSpecs: TypeAlias = tuple[tuple[str, tf.TensorSpec], ...]
Graph: TypeAlias = tf.types.experimental.ConcreteFunction

# Rows. XLA compiles anew for each size of block, so it sees only these three.
_SMALL_BLOCK = 32
_BLOCK = 256
_LARGE_BLOCK = 1024
_ROWS_PER_PADDED_ROW = 4  # large blocks keep the threads busier, unless they need more padding

_CACHED_GRAPHS = 32


class GraphLayer(Layer):
    """`layer` as a graph.

    Attributes:
        xla: Whether to compile it.
        single: Whether to compute in float32 whatever the input, which halves the graphs to save.
    """

    layer: Layer
    xla: bool = False
    single: bool = False

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        method = Stack((self.layer,)).inverse_and_log_det  # a stack gives each row its log-det
        return run_as_graph(method, xp, {"0": w}, x, xla=self.xla, single=self.single)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        method = Stack((self.layer,)).forward
        return run_as_graph(method, xp, {"0": w}, z, xla=self.xla, single=self.single)


@dataclass(frozen=True)
class GraphDensity:
    """Stands for `density`, with `log_prob` and `draw` as graphs. All else is the density's own."""

    density: Any

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        return run_as_graph(self.density.log_prob, xp, w, h)

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        return run_as_graph(self.density.draw, xp, w, noise)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` asks for such names before there is a density
            raise AttributeError(name)
        return getattr(self.density, name)


def run_as_graph(
    method: Callable[[ArrayNamespace, Weights, Array], T],
    xp: ArrayNamespace,
    w: Weights,
    x: Array,
    *,
    xla: bool = False,
    single: bool = False,
) -> T:
    """`method(xp, w, x)`, for a method of a `Spec` that treats each row of `x` on its own."""
    dtype = tf.float32 if single else exact_dtype(x.dtype)
    flat = {name: TF.asarray(weight, dtype) for name, weight in flatten(w).items()}
    weight_specs = tuple((name, tf.TensorSpec(value.shape, dtype)) for name, value in flat.items())
    rows_spec = tf.TensorSpec([None, x.shape[1]], dtype)
    function = _graph_of_all_rows(SpecMethod.of(method), weight_specs, rows_spec, xla)
    results = function(flat, TF.asarray(x, dtype))
    return tf.nest.map_structure(lambda result: xp.asarray(result, x.dtype), results)


@lru_cache(maxsize=_CACHED_GRAPHS)
def _graph_of_block(method: SpecMethod, weights: WeightSpecs, rows: tf.TensorSpec) -> Graph:
    """The graphs with and without XLA both call this one, so a SavedModel holds it once."""
    return traced(lambda w, x: method.bound(TF, nest(w), x), dict(weights), rows)


@lru_cache(maxsize=_CACHED_GRAPHS)
def _graph_of_all_rows(
    method: SpecMethod, weights: WeightSpecs, rows: tf.TensorSpec, xla: bool
) -> Graph:
    plain = _graph_of_block(method, weights, rows)
    of_block = traced(lambda w, x: plain(w, x), dict(weights), rows, xla=True) if xla else plain

    def of_all_rows(w: Weights, x: tf.Tensor) -> object:
        count = tf.shape(x)[0]
        size = _compiled_block_size(count) if xla else even_block_size(count, _BLOCK)
        dtypes = tf.nest.map_structure(lambda _: x.dtype, of_block.structured_outputs)
        return map_blocks(partial(of_block, w), x, size, dtypes)

    return traced(of_all_rows, dict(weights), rows)


def _compiled_block_size(count: tf.Tensor) -> tf.Tensor:
    padding = -count % _LARGE_BLOCK
    smaller = tf.where(count <= _SMALL_BLOCK, _SMALL_BLOCK, _BLOCK)
    return tf.where(_ROWS_PER_PADDED_ROW * padding < count, _LARGE_BLOCK, smaller)
