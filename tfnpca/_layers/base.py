"""A layer holds settings alone. Its methods take the array library `xp`, and the weights `w`.

`xp` is NumPy, or an adapter: `_bijectors/namespace.py` for TensorFlow, and
`_saving/onnx_namespace.py` for ONNX. The weights come in the input's dtype.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights


@dataclass(frozen=True)
class Initializer:
    """What first weights come from. Each layer says which constants from the data it takes."""

    rng: np.random.Generator
    spread: np.ndarray | None = None  # of the input's coordinates


class Layer(Spec):
    """A bijection of rows."""

    portable: ClassVar[bool] = True  # runs on NumPy
    compiles: ClassVar[bool] = True  # is faster under XLA

    def init(self, start: Initializer) -> Weights:
        """Those in float32 are trained. The others are constants from the data."""
        return {}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """Data to latent, and a log-det that broadcasts to `[rows]`."""
        raise NotImplementedError

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        """Latent to data."""
        raise NotImplementedError

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        """`inverse_and_log_det`, after setting in `w` any weight that starts from a first batch."""
        return self.inverse_and_log_det(xp, w, x)


class Stack(Layer, tag="stack"):
    """Layers in order from data to latent. Each one's weights are named by its place."""

    layers: tuple[Layer, ...] = ()

    def init(self, start: Initializer) -> Weights:
        return {str(i): layer.init(start) for i, layer in enumerate(self.layers)}

    def parts(self, w: Weights) -> list[tuple[Layer, Weights]]:
        return [(layer, w.get(str(i), {})) for i, layer in enumerate(self.layers)]

    def inverse_and_log_det(
        self, xp: ArrayNamespace, w: Weights, x: Array, how: str = "inverse_and_log_det"
    ) -> Any:
        total = xp.zeros(xp.shape(x)[:1], x.dtype)
        for layer, own in self.parts(w):
            x, log_det = getattr(layer, how)(xp, own, x)
            total = total + log_det
        return x, total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        for layer, own in reversed(self.parts(w)):
            z = layer.forward(xp, own, z)
        return z

    def init_from_batch(self, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        return self.inverse_and_log_det(xp, w, x, "init_from_batch")


def bounded(xp: ArrayNamespace, raw: Array, limit: float) -> Array:
    return limit * xp.tanh(raw / limit)


def split(xp: ArrayNamespace, x: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    starts = list(accumulate(sizes[:-1]))
    if xp is not NUMPY:  # under TensorFlow, slices have a slower gradient
        return list(xp.split(x, starts, axis))
    before = (slice(None),) * (axis % x.ndim)  # `np.split` would be a tenth of one row's time
    return [x[*before, start:stop] for start, stop in pairwise([0, *starts, None])]
