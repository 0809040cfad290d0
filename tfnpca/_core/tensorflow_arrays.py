"""The array namespace for TensorFlow, and the helpers that trace its graphs."""

from collections.abc import Callable
from functools import cache, partial
from types import MethodType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Convolution, DType, Shape
from tfnpca._core.specs import Spec
from tfnpca._core.winograd import WinogradConvolution

T = TypeVar("T")

_MIN_WINOGRAD_CHANNELS = 32  # with fewer, its transforms cost more than it saves
_PARALLEL_BLOCKS = 4  # how many blocks of rows are in memory at once
_GAMMA_TRIES = 8  # each is accepted at least 19 times in 20
_MIN_CUBE = 1e-30  # stands in for a cube that is not positive, and is never accepted

# Tracing


def graph(function: Callable[..., object], *specs: object, xla: bool = False) -> Any:
    """A `tf.function` without AutoGraph. `specs`, if any, are its input signature."""
    # TensorFlow counts traces for each code object, and would warn of retracing after a few fits.
    # A partial has none, so each graph is counted on its own.
    return tf.function(partial(function), specs or None, autograph=False, jit_compile=xla)


def traced(function: Callable[..., object], *specs: object, xla: bool = False) -> Any:
    """A concrete function. A `tf.function` in its place would be traced again on saving."""
    return graph(function, xla=xla).get_concrete_function(*specs)


class SpecMethod(NamedTuple):
    """A method of a `Spec`, as the key of a cache: layers with equal settings share a graph.

    Python's bound methods are equal only if they belong to the very same object.
    """

    spec: Spec
    name: str

    @classmethod
    def of(cls, method: Callable[..., object]) -> "SpecMethod":
        bound = cast(MethodType, method)
        return cls(cast(Spec, bound.__self__), bound.__name__)

    @property
    def bound(self) -> Callable[..., object]:
        return getattr(self.spec, self.name)


def exact_dtype(dtype: DType) -> tf.DType:
    """What to multiply in. On a GPU, float32 products keep only 10 bits unless TF32 is off."""
    tf32_is_on = tf.config.experimental.tensor_float_32_execution_enabled()
    if dtype == tf.float32 and tf32_is_on and tf.config.get_visible_devices("GPU"):
        return tf.float64
    return tf.as_dtype(dtype)


# Blocks of rows


def even_block_size(count: tf.Tensor, limit: int) -> tf.Tensor:
    """The size, up to `limit`, that cuts `count` rows into the fewest blocks with least padding."""
    return _how_many(count, _how_many(count, limit))


def map_blocks(
    function: Callable[[tf.Tensor], T], x: tf.Tensor, size: tf.Tensor, dtypes: object = None
) -> T:
    """Applies `function` to `size` rows at a time, in a loop of the graph, and joins the results.

    Args:
        function: Gives a tensor or a nest of them, each with one row for each row.
        x: `[rows, features]`. The last block is padded with zeros.
        size: The rows in a block.
        dtypes: Those of the results, unless there is one with the dtype of `x`.
    """
    count = tf.shape(x)[0]
    blocks = _how_many(count, size)
    padded = tf.pad(x, [[0, blocks * size - count], [0, 0]])
    stacked = tf.reshape(padded, [blocks, size, x.shape[1]])
    results = tf.map_fn(
        function, stacked, parallel_iterations=_PARALLEL_BLOCKS, fn_output_signature=dtypes
    )

    def joined(result: tf.Tensor) -> tf.Tensor:
        return tf.reshape(result, [-1, *result.shape[2:]])[:count]

    return tf.nest.map_structure(joined, results)


def _how_many(count: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`count / size`, rounded up, and at least 1."""
    return tf.maximum(1, (count + size - 1) // size)


# The namespace


class TensorFlow:
    """The `TensorFlowNamespace`, whose docstrings say what the arguments and methods mean."""

    def __init__(self, *, training: bool = False, probe: tf.Tensor | None = None) -> None:
        self.training = training
        self.probe = probe

    linalg = tf.linalg

    # Making arrays
    eye = staticmethod(tf.eye)
    ones_like = staticmethod(tf.ones_like)
    zeros = staticmethod(tf.zeros)
    zeros_like = staticmethod(tf.zeros_like)

    # Element by element
    abs = staticmethod(tf.abs)
    clip = staticmethod(tf.clip_by_value)
    equal = staticmethod(tf.equal)
    exp = staticmethod(tf.exp)
    log = staticmethod(tf.math.log)
    log1p = staticmethod(tf.math.log1p)
    maximum = staticmethod(tf.maximum)
    minimum = staticmethod(tf.minimum)
    not_equal = staticmethod(tf.not_equal)
    relu = staticmethod(tf.nn.relu)
    round = staticmethod(tf.round)
    sigmoid = staticmethod(tf.sigmoid)
    sign = staticmethod(tf.sign)
    sqrt = staticmethod(tf.sqrt)
    square = staticmethod(tf.square)
    where = staticmethod(tf.where)

    # Along an axis
    argmax = staticmethod(tf.argmax)
    argsort = staticmethod(tf.argsort)
    cumsum = staticmethod(tf.cumsum)
    max = staticmethod(tf.reduce_max)
    min = staticmethod(tf.reduce_min)
    sum = staticmethod(tf.reduce_sum)

    # Rearranging
    concat = staticmethod(tf.concat)
    depth_to_space = staticmethod(tf.nn.depth_to_space)
    matrix_transpose = staticmethod(tf.linalg.matrix_transpose)
    pad = staticmethod(tf.pad)
    reshape = staticmethod(tf.reshape)
    shape = staticmethod(tf.shape)
    space_to_depth = staticmethod(tf.nn.space_to_depth)
    stack = staticmethod(tf.stack)
    take = staticmethod(tf.gather)
    transpose = staticmethod(tf.transpose)
    unstack = staticmethod(tf.unstack)

    def asarray(self, x: object, dtype: DType) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(x, dtype_hint=dtype), dtype)

    def interp(self, x: tf.Tensor, knots: np.ndarray, values: np.ndarray) -> tf.Tensor:
        raise NotImplementedError("No graph interpolates, so only NumPy and ONNX have this.")

    def partition(self, x: tf.Tensor, kth: int, axis: int) -> tf.Tensor:
        """Along the last axis, and only as far as the `kth`."""
        return -tf.math.top_k(-x, kth + 1).values

    def split(self, x: tf.Tensor, starts: list[int], axis: int) -> list[tf.Tensor]:
        sizes = np.diff([0, *starts, x.shape[axis]])
        return list(tf.split(x, sizes.tolist(), axis))

    def tanh(self, x: tf.Tensor) -> tf.Tensor:
        # In float64 `tf.tanh` has a custom gradient, which makes every load of a SavedModel warn.
        return tf.raw_ops.Tanh(x=x)

    def in_blocks(
        self, function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, size: int
    ) -> tf.Tensor:
        """All the rows at once."""
        return function(x)

    def compiled(self, method: Callable[..., T], *, when: bool = True) -> Callable[..., T]:
        if when and self.training:
            return _compiled_for_training(SpecMethod.of(method))
        return partial(method, self)

    def uses_winograd(self, height: int, width: int, channels: int) -> bool:
        suits = height % 2 == 0 and width % 2 == 0 and channels >= _MIN_WINOGRAD_CHANNELS
        return suits and self.training and not tf.config.get_visible_devices("GPU")

    def convolution(self, height: int, width: int, channels: int) -> Convolution:
        if self.uses_winograd(height, width, channels):
            return WinogradConvolution(height, width)
        return DirectConvolution()


class InBlocks(TensorFlow):
    """Bounds the memory that many rows take. XLA cannot differentiate its loop."""

    def in_blocks(
        self, function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, size: int
    ) -> tf.Tensor:
        return map_blocks(function, x, even_block_size(tf.shape(x)[0], size))


TF = TensorFlow()
TF_IN_BLOCKS = InBlocks()


@cache
def _compiled_for_training(method: SpecMethod) -> Any:
    return graph(partial(method.bound, TensorFlow(training=True)), xla=True)


class DirectConvolution:
    """TensorFlow's own `Convolution`, on images as they are."""

    def pack(self, images: tf.Tensor) -> tf.Tensor:
        return images

    def unpack(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Always in float32: the CPU has no fast kernel for float64."""
        y = tf.nn.conv2d(tf.cast(x, tf.float32), tf.cast(kernel, tf.float32), 1, "SAME")
        return tf.cast(y, x.dtype)


# Random numbers


class StatelessGenerator:
    """The `Random` of a graph. Each method gives the same numbers whenever it is called.

    Args:
        seed: A stateless seed, of two integers.
        dtype: That of the numbers.
    """

    def __init__(self, seed: tf.Tensor, dtype: DType) -> None:
        self.seed = seed
        self.dtype = dtype
        self._uniform_seed, self._chisquare_seed = tf.unstack(tf.random.split(seed, 2))

    def standard_normal(self, shape: Shape | tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_normal(shape, self.seed, dtype=self.dtype)

    def random(self, shape: Shape | tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(shape, self._uniform_seed, dtype=self.dtype)

    def chisquare(self, dofs: np.ndarray, shape: Shape | tf.Tensor) -> tf.Tensor:
        """`[rows, len(dofs)]`, for two or more degrees of freedom.

        It is twice a gamma variate, by Marsaglia and Tsang's method (2000). XLA cannot compile
        TensorFlow's own, and TFP's makes every load of a SavedModel warn.
        """
        generator = StatelessGenerator(self._chisquare_seed, self.dtype)
        normal = generator.standard_normal((*shape, _GAMMA_TRIES))
        uniform = generator.random((*shape, _GAMMA_TRIES))
        d = dofs / 2 - 1 / 3
        cube = tf.maximum((1 + normal / np.sqrt(9 * d[:, None])) ** 3, _MIN_CUBE)
        log_acceptance = normal * normal / 2 + (1 - cube + tf.math.log(cube)) * d[:, None]
        is_accepted = tf.math.log(uniform) < log_acceptance
        first_accepted = tf.argmax(tf.cast(is_accepted, tf.int32), axis=2)
        return tf.gather(cube, first_accepted, batch_dims=2) * (2 * d)


# Components


def pad_components(leading: tf.Tensor, features: int) -> tf.Tensor:
    """`[..., features]`: the leading components `[..., k]`, with zeros for the others.

    A graph need not know k.
    """
    k = leading.shape[-1] or tf.shape(leading)[-1]
    batch_shape = leading.shape[:-1]
    padding = [[0, 0]] * batch_shape.rank + [[0, features - k]]
    return tf.ensure_shape(tf.pad(leading, padding), batch_shape.concatenate([features]))
