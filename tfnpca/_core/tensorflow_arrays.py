"""TensorFlow under NumPy's names, for the layers; and what only TensorFlow can do for them."""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._core import deferred
from tfnpca._core.specs import Spec
from tfnpca._core.winograd import Tiling

_WINOGRAD_FROM = 32  # channels; with fewer, its transforms cost more than it saves
_GAMMA_TRIES = 8  # each passes at least 19 times in 20
_RENAMED = {"clip": tf.clip_by_value, "max": tf.reduce_max, "sum": tf.reduce_sum, "take": tf.gather}
_RENAMED |= {"min": tf.reduce_min}
# In float64 `tf.tanh` has a custom gradient, which makes every load of a SavedModel warn.
_RENAMED["tanh"] = lambda x: tf.raw_ops.Tanh(x=x)
_MODULES = tf, tf.math, tf.linalg, tf.nn


def graph(function: Callable[..., Any], *specs: Any, xla: bool = False) -> Any:
    # TensorFlow counts traces for each code object, and would warn of retracing after a few fits.
    # A partial has none, so each graph is counted on its own.
    return tf.function(partial(function), specs or None, autograph=False, jit_compile=xla)


def traced(function: Callable[..., Any], *specs: Any, xla: bool = False) -> Any:
    """A finished graph. A `tf.function` in its place would be traced again on saving."""
    return graph(function, xla=xla).get_concrete_function(*specs)


def exact_dtype(dtype: Any) -> tf.DType:
    """What to multiply in. On a GPU, float32 products keep only 10 bits unless TF32 is off."""
    rounds = tf.config.experimental.tensor_float_32_execution_enabled()
    coarse = dtype == tf.float32 and rounds and tf.config.get_visible_devices("GPU")
    return tf.float64 if coarse else tf.as_dtype(dtype)


class TensorFlow:
    """With a `probe` of random signs it is training, and layers may trade precision for speed."""

    def __init__(self, *, training: bool = False, probe: Any = None) -> None:
        self.training = training
        self.probe = probe

    def Spline(self, spline: Any, raw: tf.Tensor) -> Any:
        return deferred.tfp_spline.FusedSpline(self, spline, raw)

    def ffjord(self, *arguments: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return deferred.ode.ffjord(*arguments)

    def follow(self, *arguments: Any) -> tf.Tensor:
        return deferred.ode.follow(*arguments)

    def __getattr__(self, name: str) -> Any:
        home = next((m for m in _MODULES if name[0] != "_" and hasattr(m, name)), None)
        return _RENAMED.get(name) or getattr(home, name)

    def asarray(self, x: Any, dtype: Any) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(x, dtype_hint=dtype), dtype)

    def split(self, x: tf.Tensor, starts: list[int], axis: int) -> list[tf.Tensor]:
        return list(tf.split(x, np.diff([0, *starts, x.shape[axis]]).tolist(), axis))

    def partition(self, x: tf.Tensor, kth: int, axis: int) -> tf.Tensor:
        """Along the last axis, and only as far as the `kth`."""
        return -tf.math.top_k(-x, kth + 1).values

    def in_blocks(self, function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, size: int) -> Any:
        """`function` of the rows, which it may be given `size` at a time."""
        return function(x)

    def compiled(self, method: Any, *, when: bool = True) -> Callable[..., Any]:
        """The method, which training may put under XLA by itself."""
        compiled = when and self.training
        return _compiled(method.__self__, method.__name__) if compiled else partial(method, self)

    def tiles(self, height: int, width: int, channels: int) -> bool:
        """Whether convolutions of this size take Winograd's method."""
        suits = height % 2 == width % 2 == 0 and channels >= _WINOGRAD_FROM
        return suits and self.training and not tf.config.get_visible_devices("GPU")

    def grid(self, height: int, width: int, channels: int) -> Any:
        if self.tiles(height, width, channels):
            return Tiling(height, width)
        return SimpleNamespace(pack=tf.identity, unpack=tf.identity, convolve=_convolve)


class InBlocks(TensorFlow):
    """Bounds the memory that many rows take. XLA cannot differentiate its loop."""

    def in_blocks(self, function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, size: int) -> Any:
        count = tf.shape(x)[0]
        blocks = tf.maximum(1, (count + size - 1) // size)
        rows = tf.maximum(1, (count + blocks - 1) // blocks)
        padded = tf.pad(x, [[0, blocks * rows - count], [0, 0]])
        stacked = tf.reshape(padded, [blocks, rows, x.shape[1]])
        results = tf.map_fn(function, stacked, parallel_iterations=4)
        return tf.reshape(results, [-1, *results.shape[2:]])[:count]


class StatelessGenerator:
    """NumPy's `Generator`, as far as densities use it, from a stateless seed."""

    def __init__(self, seed: tf.Tensor, dtype: Any) -> None:
        self.seed = seed
        self.dtype = dtype
        self._seeds = [seed, *tf.unstack(tf.random.split(seed, 2))]

    def standard_normal(self, shape: Any) -> tf.Tensor:
        return tf.random.stateless_normal(shape, self._seeds[0], dtype=self.dtype)

    def random(self, shape: Any) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._seeds[1], dtype=self.dtype)

    def chisquare(self, dofs: np.ndarray, shape: Any) -> tf.Tensor:
        """By Marsaglia and Tsang's method (2000), for two or more degrees of freedom.

        XLA cannot compile TensorFlow's own, and TFP's makes every load of a SavedModel warn.
        """
        own, d = StatelessGenerator(self._seeds[2], self.dtype), dofs / 2 - 1 / 3
        z, u = (draw((*shape, _GAMMA_TRIES)) for draw in (own.standard_normal, own.random))
        cube = tf.maximum((1 + z / np.sqrt(9 * d[:, None])) ** 3, 1e-30)
        passed = tf.math.log(u) < z * z / 2 + (1 - cube + tf.math.log(cube)) * d[:, None]
        return tf.gather(cube, tf.argmax(tf.cast(passed, tf.int32), axis=2), batch_dims=2) * (2 * d)


def _convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Always in float32: the CPU has no fast kernel for float64."""
    y = tf.nn.conv2d(tf.cast(x, tf.float32), tf.cast(kernel, tf.float32), 1, "SAME")
    return tf.cast(y, x.dtype)


@cache  # couplings of one shape then share one compilation
def _compiled(spec: Spec, method: str) -> Any:
    return graph(partial(getattr(spec, method), TensorFlow(training=True)), xla=True)


TF = TensorFlow()
TF_IN_BLOCKS = InBlocks()
