"""A few leading components on NumPy, without the products that only the others need.

Around a lifting, all that a model does is linear. Folded together, those steps are one thin product
before the lifting and one after it, where the whole of `encode` has four wide ones.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tfnpca._layers.base import Layer
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.subspace import Subspace
from tfnpca._model.frame import as_vectors
from tfnpca._model.model import Model
from tfnpca._specs import Weights


@dataclass(frozen=True, eq=False)
class Shortcut:
    """`(x - origin) @ into + bias` gives the lifting's input, and then the linear components.

    What the lifting changes reaches those through `out`. There are weights for each dtype.
    """

    xp: ClassVar[Any] = np
    model: Model
    inner: Layer
    weights: dict[np.dtype, Weights]

    @property
    def row_cost(self) -> int:
        return max(2048, self.model.frame.features)

    def encode(self, x: np.ndarray) -> np.ndarray:
        w, x = self.weights[x.dtype], as_vectors(self.model.complete(x)[0], self.model.frame.padded)
        both, seen = (x - w["origin"]) @ w["into"] + w["bias"], len(w["out"])
        lifted = self.inner.normalize(np, self.model.cast("0", x.dtype)["inner"], both[:, :seen])[0]
        return np.asarray(both[:, seen:] + (lifted - both[:, :seen]) @ w["out"])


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
    into = np.hstack([lifting["read"], linear]) / frame.unit[:, None]
    weights = {}
    for dtype in map(np.dtype, ("f4", "f8")):
        origin = frame.offset.astype(dtype)
        bias = (origin - frame.offset) @ into - np.r_[
            np.zeros(first.leading), moments["mean"] @ linear
        ]
        w = {"origin": origin, "into": into, "bias": bias, "out": lifting["write"] @ linear}
        weights[dtype] = {name: value.astype(dtype) for name, value in w.items()}
    return Shortcut(model, first.inner, weights)
