"""ONNX's operators under NumPy's names, for the layers. Running them on a `Symbol` records a graph.

Whatever involves no `Symbol` stays in NumPy, so what follows from the weights alone is computed
once, and enters the graph as a constant.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import spox.opset.ai.onnx.v18 as op
from scipy.special import expit

from tfnpca._core.arrays import Array
from tfnpca._core.errors import InputError

_room: ContextVar[int] = ContextVar("room")  # the bytes that further constants may take


@contextmanager
def size_limit(size: int) -> Iterator[None]:
    """A graph is recorded within this, and is refused once its constants exceed `size` bytes."""
    token = _room.set(size)
    try:
        yield
    finally:
        _room.reset(token)


def _constant(value: np.ndarray) -> Any:
    _room.set(_room.get() - value.nbytes)
    if _room.get() < 0:
        raise InputError(
            "This model is too large for an ONNX file, which holds at most 2 GB. Serve its "
            "SavedModel, or apply it with NumPy."
        )
    return op.const(value)


def _symbols(values: Sequence[Any]) -> list["Symbol"]:
    nested = (_symbols(value) if isinstance(value, list | tuple) else [value] for value in values)
    return [value for part in nested for value in part if isinstance(value, Symbol)]


def _variable(x: Array) -> Any:
    return x.var if isinstance(x, Symbol) else _constant(np.asarray(x))


def _variables(values: Sequence[Any]) -> list[Any]:
    """Constants take the dtype of the first symbol among them."""
    dtype = _symbols(values)[0].dtype
    return [v.var if isinstance(v, Symbol) else _constant(np.asarray(v, dtype)) for v in values]


def _whole(values: Any) -> Any:
    return _constant(np.array(values, np.int64))


def _plain(operator: Callable[..., Any]) -> Any:
    return lambda *values: Symbol(operator(*_variables(values)))


def _both_ways(operator: Callable[..., Any]) -> tuple[Any, Any]:
    return _plain(operator), _plain(lambda x, y: operator(y, x))


class Symbol:
    """An array of the graph, with NumPy's dtype. In its shape, the number of rows is None."""

    __array_ufunc__ = None  # NumPy then leaves `array + symbol` to the symbol

    def __init__(self, var: Any) -> None:
        tensor = var.unwrap_tensor()
        self.var, self.dtype, self.ndim = var, tensor.dtype, len(tensor.shape)
        self.shape: Any = tuple(side if isinstance(side, int) else None for side in tensor.shape)

    __add__, __radd__ = _both_ways(op.add)
    __sub__, __rsub__ = _both_ways(op.sub)
    __mul__, __rmul__ = _both_ways(op.mul)
    __truediv__, __rtruediv__ = _both_ways(op.div)
    __matmul__, __rmatmul__ = _both_ways(op.matmul)
    __gt__, __lt__ = _both_ways(op.greater)
    __ge__, __le__ = _both_ways(op.greater_or_equal)
    __neg__ = _plain(op.neg)

    def __getitem__(self, index: Any) -> "Symbol":
        """Takes slices, integers, None and an ellipsis."""
        items = list(index) if isinstance(index, tuple) else [index]
        if ... in items:
            at, named = items.index(...), len(items) - items.count(None) - 1
            items[at : at + 1] = [slice(None)] * (self.ndim - named)
        var, axis = self.var, 0
        for item in items:
            if item is None:
                var = op.unsqueeze(var, _whole([axis]))
            elif not isinstance(item, slice):
                var, axis = op.gather(var, _whole(item), axis=axis), axis - 1
            elif item != slice(None):
                bounds = item.indices(Symbol(var).shape[axis])
                var = op.slice(var, *(_whole([n]) for n in (*bounds[:2], axis, bounds[2])))
            axis += 1
        return Symbol(var)


def _reshape(x: Symbol, shape: Sequence[int | None]) -> Symbol:
    return Symbol(op.reshape(x.var, _whole([-1 if side is None else side for side in shape])))


def _transpose(x: Symbol, axes: Sequence[int] | None = None) -> Symbol:
    return Symbol(op.transpose(x.var, perm=list(axes or reversed(range(x.ndim)))))


def _split(x: Symbol, starts: list[int], axis: int) -> list[Symbol]:
    ends = zip([0, *starts], [*starts, None], strict=True)
    return [x[*[slice(None)] * (axis % x.ndim), start:stop] for start, stop in ends]


def _concat(parts: Sequence[Array], axis: int = 0) -> Symbol:
    return Symbol(op.concat(_variables(parts), axis=axis))


def _take(x: Array, index: Array, axis: int) -> Symbol:
    places = index.var if isinstance(index, Symbol) else _whole(index)
    return Symbol(op.gather(_variable(x), places, axis=axis))


def _reduce(operator: Any, x: Symbol, axis: int, keepdims: bool = False) -> Symbol:
    # ONNX Runtime gives the wrong shape for a negative axis when there are no rows.
    return Symbol(operator(x.var, _whole([axis % x.ndim]), keepdims=int(keepdims)))


def _partition(x: Symbol, kth: int, axis: int) -> Symbol:
    """Only as far as the `kth`."""
    return Symbol(op.top_k(x.var, _whole([kth + 1]), axis=axis, largest=0)[0])


def _filled(value: float, x: Symbol) -> Symbol:
    filled = op.constant_of_shape(op.shape(x.var), value=np.full(1, value, x.dtype))
    return _reshape(Symbol(filled), x.shape)  # which tells the graph the sides that are fixed


def _interp(x: Symbol, knots: np.ndarray, values: np.ndarray) -> Symbol:
    """A binary search finds the last knot that is not above each value, or else the first knot."""
    widths = np.diff(knots)
    slopes = np.r_[np.diff(values) / np.where(widths > 0, widths, np.inf), 0]
    steps = [2**bit for bit in reversed(range((len(knots) - 1).bit_length()))]
    padding = np.full(sum(steps) + 1 - len(knots), np.inf)
    table = Symbol(_constant(np.r_[knots, padding]))
    index = Symbol(op.cast(_filled(0, x).var, to=np.int64))
    for step in steps:
        is_reached = _take(table, index + step, 0) <= x
        index = _OPERATORS["where"](is_reached, index + step, index)
    beyond = _OPERATORS["maximum"](x - _take(table, index, 0), 0)
    return _take(values, index, 0) + beyond * _take(slopes, index, 0)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(op, name)) for name in ("abs", "clip", "exp", "log", "sqrt", "tanh")},
    "argmax": lambda x, axis: Symbol(op.arg_max(x.var, axis=axis, keepdims=0)),
    "asarray": lambda x, dtype: x if x.dtype == dtype else Symbol(op.cast(x.var, to=dtype)),
    "concat": _concat,
    "equal": _plain(op.equal),
    "interp": _interp,
    "log1p": lambda x: Symbol(op.log((1 + x).var)),
    "matrix_transpose": lambda x: _transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]),
    "max": partial(_reduce, op.reduce_max),
    "maximum": _plain(lambda x, y: op.max([x, y])),
    "min": partial(_reduce, op.reduce_min),
    "minimum": _plain(lambda x, y: op.min([x, y])),
    "ones_like": partial(_filled, 1),
    "pad": lambda x, margins: Symbol(op.pad(x.var, _whole(np.transpose(margins).ravel()))),
    "partition": _partition,
    "reshape": _reshape,
    "shape": lambda x: x.shape,
    "sigmoid": _plain(op.sigmoid),
    "split": _split,
    "square": lambda x: x * x,
    "stack": lambda parts: _concat([part[None] for part in parts]),
    "sum": partial(_reduce, op.reduce_sum),
    "take": _take,
    "transpose": _transpose,
    "unstack": lambda x: [x[i] for i in range(x.shape[0])],
    "where": lambda mask, x, y: Symbol(op.where(_variable(mask), *_variables([x, y]))),
    "zeros_like": partial(_filled, 0),
}


class Onnx:
    """The array library of one graph, whose input is `x`."""

    def __init__(self, x: Symbol) -> None:
        self._rows = op.shape(x.var, end=1)

    def __getattr__(self, name: str) -> Any:
        plain = expit if name == "sigmoid" else getattr(np, name)

        def call(*args: Any, **options: Any) -> Any:
            return (_OPERATORS[name] if _symbols(args) else plain)(*args, **options)

        return call

    def in_blocks(self, function: Callable[[Symbol], Symbol], x: Symbol, size: int) -> Symbol:
        return function(x)

    def zeros(self, shape: Any, dtype: Any) -> Array:
        if None not in shape:
            return np.zeros(shape, dtype)
        sides = op.concat([self._rows if n is None else _whole([n]) for n in shape], axis=0)
        return _reshape(Symbol(op.constant_of_shape(sides, value=np.zeros(1, dtype))), shape)
