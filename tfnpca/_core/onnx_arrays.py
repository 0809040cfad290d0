"""The array namespace for ONNX. Running a layer on a `Symbol` records a graph.

Whatever involves no `Symbol` stays in NumPy, so what follows from the weights alone is computed
once, and enters the graph as a constant.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
import spox.opset.ai.onnx.v18 as op
from scipy.special import expit
from spox import Var

from tfnpca._core.arrays import Array, DType, Shape
from tfnpca._core.errors import InputError

Value: TypeAlias = "Symbol | np.ndarray | float"
Index: TypeAlias = int | slice | EllipsisType | None

# Constants

_free_bytes: ContextVar[int] = ContextVar("free_bytes")  # what further constants may take


@contextmanager
def size_limit(size: int) -> Iterator[None]:
    """A graph is recorded within this, and is refused once its constants exceed `size` bytes."""
    token = _free_bytes.set(size)
    try:
        yield
    finally:
        _free_bytes.reset(token)


def _constant(value: np.ndarray) -> Var:
    _free_bytes.set(_free_bytes.get() - value.nbytes)
    if _free_bytes.get() < 0:
        raise InputError(
            "This model is too large for an ONNX file, which holds at most 2 GB. Serve its "
            "SavedModel, or apply it with NumPy."
        )
    return op.const(value)


def _integers(values: object) -> Var:
    return _constant(np.array(values, np.int64))


def _as_var(x: Value, dtype: DType = None) -> Var:
    """A symbol's own variable, or a constant of this dtype."""
    return x.var if isinstance(x, Symbol) else _constant(np.asarray(x, dtype))


def _as_vars(values: Sequence[Value]) -> list[Var]:
    """ONNX does not promote dtypes, so constants take that of the first symbol among them."""
    dtype = _symbols(values)[0].dtype
    return [_as_var(value, dtype) for value in values]


def _symbols(values: Iterable[object]) -> list["Symbol"]:
    """The symbols among the values, and within their lists and tuples."""
    symbols = []
    for value in values:
        if isinstance(value, Symbol):
            symbols.append(value)
        elif isinstance(value, list | tuple):
            symbols += _symbols(value)
    return symbols


# Symbols


def _recorded(operator: Callable[..., Var]) -> Callable[..., "Symbol"]:
    """An operator of ONNX, as a function of symbols and constants."""
    return lambda *values: Symbol(operator(*_as_vars(values)))


def _reflected(operator: Callable[..., Var]) -> Callable[..., "Symbol"]:
    """The same with its two operands swapped, for `__radd__` and the like."""
    return _recorded(lambda x, y: operator(y, x))


class Symbol:
    """An array of the graph, with NumPy's dtype. In its shape, the number of rows is None."""

    __array_ufunc__ = None  # NumPy then leaves `array + symbol` to the symbol

    def __init__(self, var: Var) -> None:
        tensor = var.unwrap_tensor()
        self.var = var
        self.dtype = tensor.dtype
        self.ndim = len(tensor.shape)
        self.shape = tuple(side if isinstance(side, int) else None for side in tensor.shape)

    __add__ = _recorded(op.add)
    __sub__ = _recorded(op.sub)
    __mul__ = _recorded(op.mul)
    __truediv__ = _recorded(op.div)
    __matmul__ = _recorded(op.matmul)
    __gt__ = _recorded(op.greater)
    __ge__ = _recorded(op.greater_or_equal)
    __neg__ = _recorded(op.neg)

    __radd__ = _reflected(op.add)
    __rsub__ = _reflected(op.sub)
    __rmul__ = _reflected(op.mul)
    __rtruediv__ = _reflected(op.div)
    __rmatmul__ = _reflected(op.matmul)
    __lt__ = _reflected(op.greater)
    __le__ = _reflected(op.greater_or_equal)

    def __getitem__(self, index: Index | tuple[Index, ...]) -> "Symbol":
        """NumPy's basic indexing. The rows' axis takes only `:`, or an integer."""
        result = self
        axis = 0
        for item in self._without_ellipsis(index):
            if item is None:
                result = Symbol(op.unsqueeze(result.var, _integers([axis])))
                axis += 1
            elif isinstance(item, slice):
                result = result._slice(item, axis)
                axis += 1
            else:  # an integer, which removes its axis
                result = Symbol(op.gather(result.var, _integers(item), axis=axis))
        return result

    def _without_ellipsis(self, index: Index | tuple[Index, ...]) -> list[Index]:
        items = list(index) if isinstance(index, tuple) else [index]
        if ... in items:
            position = items.index(...)
            indexed_axes = len(items) - items.count(None) - 1
            items[position : position + 1] = [slice(None)] * (self.ndim - indexed_axes)
        return items

    def _slice(self, part: slice, axis: int) -> "Symbol":
        if part == slice(None):
            return self
        start, stop, step = part.indices(self._length(axis))
        arguments = [_integers([number]) for number in (start, stop, axis, step)]
        return Symbol(op.slice(self.var, *arguments))

    def _length(self, axis: int) -> int:
        length = self.shape[axis]
        if length is None:
            raise TypeError("The number of rows is not known while a graph is recorded.")
        return length


# NumPy's functions of symbols, where one operator is not enough


def _asarray(x: Symbol, dtype: DType) -> Symbol:
    return x if x.dtype == dtype else Symbol(op.cast(x.var, to=dtype))


def _full_like(x: Symbol, value: float) -> Symbol:
    full = op.constant_of_shape(op.shape(x.var), value=np.full(1, value, x.dtype))
    return _reshape(Symbol(full), x.shape)  # which tells the graph the sides that are fixed


def _maximum(x: Value, y: Value) -> Symbol:
    return Symbol(op.max(_as_vars([x, y])))


def _minimum(x: Value, y: Value) -> Symbol:
    return Symbol(op.min(_as_vars([x, y])))


def _where(condition: Value, x: Value, y: Value) -> Symbol:
    return Symbol(op.where(_as_var(condition), *_as_vars([x, y])))


def _interp(x: Symbol, knots: np.ndarray, values: np.ndarray) -> Symbol:
    widths = np.diff(knots)
    slopes = np.diff(values) / np.where(widths > 0, widths, np.inf)
    slopes = np.append(slopes, 0)  # beyond the last knot the value stays

    # A binary search finds the last knot that is not above each value, or else the first knot.
    steps = [2**bit for bit in reversed(range((len(knots) - 1).bit_length()))]
    padding = np.full(sum(steps) + 1 - len(knots), np.inf)
    table = Symbol(_constant(np.concatenate([knots, padding])))
    index = _asarray(_full_like(x, 0), np.int64)
    for step in steps:
        is_reached = _take(table, index + step, axis=0) <= x
        index = _where(is_reached, index + step, index)

    beyond = _maximum(x - _take(table, index, axis=0), 0)
    return _take(values, index, axis=0) + beyond * _take(slopes, index, axis=0)


def _argmax(x: Symbol, axis: int) -> Symbol:
    return Symbol(op.arg_max(x.var, axis=axis, keepdims=0))


def _reduce(operator: Callable[..., Var], x: Symbol, axis: int, keepdims: bool = False) -> Symbol:
    # ONNX Runtime gives the wrong shape for a negative axis when there are no rows.
    return Symbol(operator(x.var, _integers([axis % x.ndim]), keepdims=int(keepdims)))


def _partition(x: Symbol, kth: int, axis: int) -> Symbol:
    """Only as far as the `kth`."""
    smallest, _ = op.top_k(x.var, _integers([kth + 1]), axis=axis, largest=0)
    return Symbol(smallest)


def _concat(parts: Sequence[Value], axis: int = 0) -> Symbol:
    return Symbol(op.concat(_as_vars(parts), axis=axis))


def _pad(x: Symbol, margins: Sequence[Sequence[int]]) -> Symbol:
    befores_then_afters = np.transpose(margins).ravel()
    return Symbol(op.pad(x.var, _integers(befores_then_afters)))


def _reshape(x: Symbol, shape: Shape) -> Symbol:
    sides = [-1 if side is None else side for side in shape]
    return Symbol(op.reshape(x.var, _integers(sides)))


def _split(x: Symbol, starts: list[int], axis: int) -> list[Symbol]:
    edges = pairwise([0, *starts, None])
    return [x._slice(slice(start, stop), axis % x.ndim) for start, stop in edges]


def _stack(parts: Sequence[Symbol]) -> Symbol:
    return _concat([part[None] for part in parts])


def _unstack(x: Symbol) -> list[Symbol]:
    return [x[i] for i in range(x._length(0))]


def _take(x: Value, index: Value, axis: int) -> Symbol:
    return Symbol(op.gather(_as_var(x), _as_var(index, np.int64), axis=axis))


def _transpose(x: Symbol, axes: Sequence[int] | None = None) -> Symbol:
    return Symbol(op.transpose(x.var, perm=list(axes or reversed(range(x.ndim)))))


def _matrix_transpose(x: Symbol) -> Symbol:
    return _transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


# The namespace


def _sigmoid(x: Symbol) -> Symbol:
    """Through tanh, since ONNX Runtime 1.26 fuses `x * Sigmoid(x)` into a float32-only kernel."""
    return 0.5 + 0.5 * Symbol(op.tanh((0.5 * x).var))


def _either(of_arrays: Callable[..., object], of_symbols: Callable[..., object]) -> Any:
    """A static method that records ONNX if any argument is a symbol, and else runs NumPy."""

    def method(*arguments: object, **options: object) -> object:
        function = of_symbols if _symbols(arguments) else of_arrays
        return function(*arguments, **options)

    return staticmethod(method)


class Onnx:
    """The `ArrayNamespace` of one graph, whose input is `x`."""

    def __init__(self, x: Symbol) -> None:
        self._rows = op.shape(x.var, end=1)

    # Making arrays
    asarray = _either(np.asarray, _asarray)
    ones_like = _either(np.ones_like, partial(_full_like, value=1))
    zeros_like = _either(np.zeros_like, partial(_full_like, value=0))

    # Element by element
    abs = _either(np.abs, _recorded(op.abs))
    clip = _either(np.clip, _recorded(op.clip))
    equal = _either(np.equal, _recorded(op.equal))
    exp = _either(np.exp, _recorded(op.exp))
    interp = _either(np.interp, _interp)
    log = _either(np.log, _recorded(op.log))
    log1p = _either(np.log1p, lambda x: Symbol(op.log((1 + x).var)))
    maximum = _either(np.maximum, _maximum)
    minimum = _either(np.minimum, _minimum)
    sigmoid = _either(expit, _sigmoid)
    sqrt = _either(np.sqrt, _recorded(op.sqrt))
    square = _either(np.square, lambda x: x * x)
    tanh = _either(np.tanh, _recorded(op.tanh))
    where = _either(np.where, _where)

    # Along an axis
    argmax = _either(np.argmax, _argmax)
    max = _either(np.max, partial(_reduce, op.reduce_max))
    min = _either(np.min, partial(_reduce, op.reduce_min))
    partition = _either(np.partition, _partition)
    sum = _either(np.sum, partial(_reduce, op.reduce_sum))

    # Rearranging
    concat = _either(np.concat, _concat)
    matrix_transpose = _either(np.matrix_transpose, _matrix_transpose)
    pad = _either(np.pad, _pad)
    reshape = _either(np.reshape, _reshape)
    shape = _either(np.shape, lambda x: x.shape)
    split = _either(np.split, _split)
    stack = _either(np.stack, _stack)
    take = _either(np.take, _take)
    transpose = _either(np.transpose, _transpose)
    unstack = _either(np.unstack, _unstack)

    # No exported method calls these on a symbol, so they take only constants.
    linalg: Any = np.linalg
    argsort: Any = staticmethod(np.argsort)
    cumsum: Any = staticmethod(np.cumsum)
    eye: Any = staticmethod(np.eye)
    not_equal: Any = staticmethod(np.not_equal)
    round: Any = staticmethod(np.round)
    sign: Any = staticmethod(np.sign)

    def zeros(self, shape: Any, dtype: DType) -> Array:
        """A side of None is the number of rows."""
        if None not in shape:
            return np.zeros(shape, dtype)
        sides = [self._rows if side is None else _integers([side]) for side in shape]
        zeros = op.constant_of_shape(op.concat(sides, axis=0), value=np.zeros(1, dtype))
        return _reshape(Symbol(zeros), shape)

    def in_blocks(self, function: Callable[[Array], Array], x: Array, size: int) -> Array:
        """All the rows at once."""
        return function(x)
