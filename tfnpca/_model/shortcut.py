"""A few leading components on NumPy, without the products that only the others need.

Around a lifting, all that a model does is linear. Folded together, those steps are one thin product
before the lifting and one after it, where the whole of `encode` has four wide ones.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.block import BatchNorm, Rotation
from tfnpca._layers.lifting import Affine, Lift, Lifting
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
            seen = self._read(w, self.model.complete(x))
        return np.asarray(self.inner.normalize(np, w["inner"], seen)[0] @ w["out"] + w["shift"])

    def _read(self, w: Weights, x: np.ndarray) -> np.ndarray:
        x = as_vectors(x, self.model.frame.padded)
        seen: np.ndarray = (x - w["origin"] if "origin" in w else x) @ w["into"]
        seen += w["bias"]
        return seen


class _Head(Layer):
    """The head alone, after a lone update whose constants are folded in.

    NumPy is slow on a few columns of many rows, so the network takes whole rows. It has no weights
    for the head's columns but the first, which becomes its bias.
    """

    step: Lift

    def normalize(self, xp: Any, w: Weights, x: np.ndarray) -> tuple[np.ndarray, None]:
        k, seen = self.step.cut, np.tanh(x)
        seen[:, 0] = 1
        moves = self.step.dense(np, w, seen).T.copy()
        return (np.exp(np.tanh(moves[k:])) * x.T[:k] + moves[:k]).T, None

    def folded(self, w: Weights) -> tuple[Weights, np.ndarray]:
        """Its weights from the update's, and what each column of its input is multiplied by."""
        k, limit, last = self.step.cut, self.step.limit, f"kernel{len(self.step.hidden)}"
        first, bias = w["kernel0"][:-1], w["kernel0"][-1]
        w = w | {"kernel0": np.vstack([np.outer(np.arange(k) == 0, bias), limit * first])}
        w[last] = w[last] * np.r_[w["out"], np.ones(k)]
        return w, np.r_[np.ones(k), w["into"] / limit]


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
    inner, own, shift = first.inner, lifting["inner"], -moments["mean"] @ linear
    if isinstance(inner, Stack) and inner.layers[1:] == (Affine(),):
        (inner, own), (_, affine) = inner.parts(own)
        out = affine["matrix"] @ out
        shift -= affine["mean"] @ out
    if isinstance(inner, Lifting):
        before, after = inner.linear_ends(own)
        (inner, own), into, out = _for_head(inner, own, count), into @ before, after @ out
        if len(inner.steps) == 1 and inner.steps[0].update and count <= inner.steps[0].cut:
            inner = _Head(inner.steps[0])
            own, scale = inner.folded(own["0"])
            into, out = into * scale, out[: inner.step.cut]
    weights, far = {}, np.abs(frame.offset / frame.unit).max() > _NEAR
    for dtype in map(np.dtype, ("f4", "f8")):
        origin = frame.offset.astype(dtype) * far
        w = {"into": into, "bias": (origin - frame.offset) @ into, "out": out, "shift": shift}
        w |= {"origin": origin} if far else {}
        weights[dtype] = mapped(partial(np.asarray, dtype=dtype), w | {"inner": own})
    return Shortcut(model, inner, weights)


def _for_head(lifting: Lifting, w: Weights, count: int) -> tuple[Lifting, Weights]:
    """The bare steps. The last prediction changes just the tail, so goes if the head will do."""
    cut, steps = lifting.steps[0].cut, dict(enumerate(lifting.steps))
    last = max(i for i, step in steps.items() if step.cut == cut)
    if count <= cut and not steps[last].update:
        del steps[last]
    return Lifting(tuple(steps.values())), {str(new): w[str(old)] for new, old in enumerate(steps)}
