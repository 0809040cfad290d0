"""A table's code on NumPy, without the work that only the later components need.

The code comes from one thin product and the encoder. The whole of `encode` also has four wide
products, the decoder and the regressions.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.scaler import as_vectors
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.tables import Autoencoder, TableComponents
from tfnpca._model.model import Model


@dataclass(frozen=True, eq=False)
class Shortcut:
    """`(x - origin) @ into + bias` goes into the encoder, and `* scale + shift` follows it.

    There are weights for each dtype.
    """

    xp: ClassVar[Any] = np
    model: Model
    autoencoder: Autoencoder
    weights: dict[np.dtype, Weights]

    @property
    def row_cost(self) -> int:
        return max(2048, self.model.scaler.features)

    def encode(self, x: np.ndarray) -> np.ndarray:
        w = self.weights[x.dtype]
        vectors = as_vectors(self.model.complete(x), self.model.scaler.padded)
        coordinates = (vectors - w["origin"]) @ w["into"] + w["bias"]
        code = self.autoencoder.code(NUMPY, w["flow"], coordinates)
        return np.asarray(code * w["scale"] + w["shift"])


def shortcut(model: Model, count: int) -> Model | Shortcut:
    """What encodes the first `count` components fastest."""
    outer = model.layers[0]
    if not isinstance(outer, Subspace) or not isinstance(outer.inner, TableComponents):
        return model
    flow = outer.inner.flow
    if not isinstance(flow, Autoencoder) or count > flow.code_size:
        return model
    return model.kept("shortcut", partial(_folded, model, flow))


def _folded(model: Model, flow: Autoencoder) -> Shortcut:
    """Multiplies out the linear steps on both sides of the encoder."""
    scaler = model.scaler
    outer = model.cast("0", np.float64)
    inner = outer["inner"]
    into = outer["read"][:, : flow.width] @ inner["rotation"] / scaler.unit[:, None]

    size = flow.code_size
    batch_norm = model.cast("1", np.float64)
    gain = batch_norm["scale"] / np.sqrt(batch_norm["variance"])
    axes = model.axes(size) * gain[:, None]
    scale = inner["scale"][:size] * np.diag(outer["write"][:size] @ axes)
    shift = -inner["mean"][:size] * scale - batch_norm["mean"] @ axes

    weights = {}
    for dtype in map(np.dtype, ("f4", "f8")):
        origin = scaler.offset.astype(dtype)
        bias = (origin - scaler.offset) @ into
        w = {"origin": origin, "into": into, "bias": bias, "scale": scale, "shift": shift}
        weights[dtype] = mapped(partial(np.asarray, dtype=dtype), w | {"flow": inner["flow"]})
    return Shortcut(model, flow, weights)
