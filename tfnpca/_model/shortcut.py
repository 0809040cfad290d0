"""A few leading components on NumPy, without the products that only the others need.

Around a lifting, all that a model does is linear. Folded together, those steps are one thin product
before the lifting and one after it, where the whole of `encode` has four wide ones.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.lifting import Lifting
from tfnpca._layers.subspace import Subspace
from tfnpca._model.frame import as_vectors
from tfnpca._model.model import Model
from tfnpca._specs import Weights, mapped

_NEAR = 4  # a mean within this many standard deviations of zero costs no precision, so stays in


@dataclass(frozen=True, eq=False)
class Shortcut:
    """`(x - origin) @ into + bias` goes into the lifting, and `@ out + shift` follows it.

    There are weights for each dtype.
    """

    xp: ClassVar[Any] = np
    model: Model
    inner: Layer
    weights: dict[np.dtype, Weights]

    @property
    def row_cost(self) -> int:
        return max(2048, self.model.frame.features)

    def encode(self, x: np.ndarray) -> np.ndarray:
        w = self.weights[x.dtype]
        seen = self._read(w, self.model.expand(x))
        if np.isnan(seen[:, 0]).any():  # a gap spoils its whole row, so one column shows it
            seen = self._read(w, self.model.complete(x)[0])
        return np.asarray(self.inner.normalize(np, w["inner"], seen)[0] @ w["out"] + w["shift"])

    def _read(self, w: Weights, x: np.ndarray) -> np.ndarray:
        x = as_vectors(x, self.model.frame.padded)
        return np.asarray((x - w["origin"] if w["origin"].any() else x) @ w["into"] + w["bias"])


def shortcut(model: Model, count: int) -> Model | Shortcut:
    """What encodes the first `count` components fastest."""
    return model.kept(("shortcut", count), lambda: _folded(model, count))


def _folded(model: Model, count: int) -> Model | Shortcut:
    first, *block = model.layers
    if not isinstance(first, Subspace) or first.outer or block != [BatchNorm(), Rotation()]:
        return model
    if count >= first.leading or not first.inner.portable:
        return model
    frame, (lifting, moments) = model.frame, (model.cast(name, np.float64) for name in "01")
    linear = model.axes(count) * (moments["scale"] / np.sqrt(moments["variance"]))[:, None]
    into, out = lifting["read"] / frame.unit[:, None], lifting["write"] @ linear
    if np.abs(lifting["read"] @ out - linear).max() > 1e-9 * np.abs(linear).max():
        return model  # the components also read what the lifting leaves out
    inner, own = _for_head(first.inner, lifting["inner"], count)
    weights, far = {}, np.abs(frame.offset / frame.unit).max() > _NEAR
    for dtype in map(np.dtype, ("f4", "f8")):
        origin = frame.offset.astype(dtype) * far
        w = {"origin": origin, "into": into, "bias": (origin - frame.offset) @ into}
        w |= {"out": out, "shift": -moments["mean"] @ linear}
        weights[dtype] = mapped(partial(np.asarray, dtype=dtype), w | {"inner": own})
    return Shortcut(model, inner, weights)


def _for_head(inner: Layer, w: Weights, count: int) -> tuple[Layer, Weights]:
    """Without a lifting's last prediction, which changes just the tail, if the head will do."""
    if not isinstance(inner, Stack) or not isinstance(lifting := inner.layers[0], Lifting):
        return inner, w
    cut, steps = lifting.steps[0].cut, lifting.steps
    last = max(i for i, step in enumerate(steps) if step.cut == cut)
    if count > cut or steps[last].update:
        return inner, w
    moved = {str(i - 1): w["0"][str(i)] for i in range(last + 1, len(steps))}
    shorter = replace(lifting, steps=steps[:last] + steps[last + 1 :])
    return Stack((shorter, *inner.layers[1:])), w | {"0": w["0"] | moved}
