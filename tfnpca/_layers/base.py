"""A layer holds settings alone. Its methods take the array library `xp`, and the weights `w`.

`xp` is NumPy, or an adapter: `_bijectors/namespace.py` for TensorFlow, and
`_saving/onnx_namespace.py` for ONNX. The weights come in the input's dtype.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from tfnpca._specs import Array, Spec, Weights


@dataclass(frozen=True)
class Start:
    """What first weights come from. Each layer says which constants from the data it takes."""

    rng: np.random.Generator
    read: np.ndarray | None = None
    write: np.ndarray | None = None
    knots: np.ndarray | None = None
    spread: np.ndarray | None = None  # of the input's coordinates


class Layer(Spec):
    """A bijection of rows."""

    portable: ClassVar[bool] = True  # runs on NumPy
    compiles: ClassVar[bool] = True  # is faster under XLA

    def init(self, start: Start) -> Weights:
        """Those in float32 are trained. The others are constants from the data."""
        return {}

    def normalize(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        """Data to latent, and a log-det that broadcasts to `[rows]`."""
        raise NotImplementedError

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        """Latent to data."""
        raise NotImplementedError

    def settle(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        """`normalize`, after setting in `w` any weight that starts from a first batch."""
        return self.normalize(xp, w, x)


class Stack(Layer, tag="stack"):
    """Layers in order from data to latent. Each one's weights are named by its place."""

    layers: tuple[Layer, ...] = ()

    def init(self, start: Start) -> Weights:
        return {str(i): layer.init(start) for i, layer in enumerate(self.layers)}

    def parts(self, w: Weights) -> list[tuple[Layer, Weights]]:
        return [(layer, w.get(str(i), {})) for i, layer in enumerate(self.layers)]

    def normalize(self, xp: Any, w: Weights, x: Array, how: str = "normalize") -> Any:
        total = xp.zeros(xp.shape(x)[:1], x.dtype)
        for layer, own in self.parts(w):
            x, log_det = getattr(layer, how)(xp, own, x)
            total = total + log_det
        return x, total

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        for layer, own in reversed(self.parts(w)):
            z = layer.generate(xp, own, z)
        return z

    def settle(self, xp: Any, w: Weights, x: Array) -> Any:
        return self.normalize(xp, w, x, "settle")


def bounded(xp: Any, raw: Array, limit: float) -> Array:
    return limit * xp.tanh(raw / limit)


def split(xp: Any, x: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    starts = list(accumulate(sizes[:-1]))
    if xp is not np:  # under TensorFlow, slices have a slower gradient
        return list(xp.split(x, starts, axis))
    before = (slice(None),) * (axis % x.ndim)  # `np.split` would be a tenth of one row's time
    return [x[*before, start:stop] for start, stop in pairwise([0, *starts, None])]
