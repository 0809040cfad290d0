"""ndonnx under NumPy's names, for the layers. Running them on a `Symbol` records an ONNX graph.

Whatever involves no `Symbol` stays in NumPy, so what follows from the weights alone is computed
once, and enters the graph as a constant.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import ndonnx as ndx
import numpy as np

from tfnpca._specs import Array


def _symbolic(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_symbolic, value))
    return isinstance(value, Symbol)


def _to_ndonnx(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_ndonnx(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return ndx.asarray(np.array(value, order="C"))
    return value.array if isinstance(value, Symbol) else value


def _record(function: Callable[..., Any], *args: Any, **options: Any) -> "Symbol":
    return Symbol(function(*map(_to_ndonnx, args), **options))


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return (lambda x, y: _record(function, x, y)), (lambda x, y: _record(function, y, x))


class Symbol:
    """An array of the graph, with NumPy's dtype. In its shape, the number of rows is None."""

    __array_ufunc__ = None  # NumPy then leaves `array + symbol` to the symbol

    def __init__(self, array: Any) -> None:
        self.array, self.dtype = array, array.dtype.unwrap_numpy()
        self.shape, self.ndim = array.shape, array.ndim

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __gt__, __lt__ = _both_ways(operator.gt)
    __ge__, __le__ = _both_ways(operator.ge)

    def __neg__(self) -> "Symbol":
        return Symbol(-self.array)

    def __getitem__(self, index: Any) -> "Symbol":
        """ndonnx wants every axis named, and no slice that ends beyond its axis."""
        index = index if isinstance(index, tuple) else (index,)
        return Symbol(self.array[index if ... in index else (*index, ...)])


def _asarray(x: Symbol, dtype: Any) -> Symbol:
    return Symbol(ndx.astype(x.array, ndx.from_numpy_dtype(np.dtype(dtype))))


def _reshape(x: Symbol, shape: Sequence[int | None]) -> Symbol:
    return Symbol(ndx.reshape(x.array, tuple(-1 if side is None else int(side) for side in shape)))


def _transpose(x: Symbol, axes: Sequence[int] | None = None) -> Symbol:
    return Symbol(ndx.permute_dims(x.array, tuple(axes or reversed(range(x.ndim)))))


def _along(x: Symbol, axis: int, index: int | slice) -> Symbol:
    return x[*[slice(None)] * (axis % x.ndim), index]


def _split(x: Symbol, starts: list[int], axis: int) -> list[Symbol]:
    ends = pairwise([0, *map(int, starts), x.shape[axis]])
    return [_along(x, axis, slice(*pair)) for pair in ends]


def _take(x: Array, index: Array, axis: int) -> Symbol:
    """ndonnx takes only a vector of indices."""
    flat = ndx.astype(ndx.reshape(_to_ndonnx(index), (-1,)), ndx.int64)
    taken = _record(ndx.take, x, flat, axis=axis)
    return _reshape(taken, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))


_RECORDERS: dict[str, Callable[..., Any]] = {
    "asarray": _asarray,
    "clip": lambda x, low, high: _record(ndx.clip, x, min=low, max=high),
    "log1p": lambda x: _record(ndx.log, 1 + x),  # ONNX has none
    "reshape": _reshape,
    "shape": lambda x: x.shape,
    "split": _split,
    "take": _take,
    "transpose": _transpose,
    "unstack": lambda x: [x[i] for i in range(x.shape[0])],
}


class Onnx:
    """The array library of one graph, whose input is `x`."""

    def __init__(self, x: Symbol) -> None:
        self._rows = x.array.dynamic_shape[:1]

    def __getattr__(self, name: str) -> Any:
        plain = getattr(np, name)

        def call(*args: Any, **options: Any) -> Any:
            if not _symbolic(args):
                return plain(*args, **options)
            recorder = _RECORDERS.get(name) or partial(_record, getattr(ndx, name))
            return recorder(*args, **options)

        return call

    def zeros(self, shape: Sequence[int | None], dtype: Any) -> Array:
        if None not in shape:
            return np.zeros(shape, dtype)
        sides = [self._rows if side is None else ndx.asarray([side]) for side in shape]
        return Symbol(ndx.broadcast_to(_to_ndonnx(np.zeros((), dtype)), ndx.concat(sides)))
