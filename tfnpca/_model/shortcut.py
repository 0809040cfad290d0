"""A fast path for `transform`: a table's leading components on NumPy, without the later ones.

The leading components come from one thin product and the encoder. All of `Model.encode` also has
four wide products, the decoder and the regressions, and takes twice as long for one row, and over
three times as long for many.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from tfnpca._core.arrays import NUMPY, ArrayNamespace
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.scaler import as_vectors
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.tables import Autoencoder, TableComponents
from tfnpca._model.model import Model

_MIN_ROW_COST = 2048  # keeps a chunk's hidden layers in the CPU's cache


class _Folded(NamedTuple):
    """`(x - origin) @ into + bias` goes into the encoder, and `* scale + shift` follows it."""

    origin: np.ndarray
    into: np.ndarray
    bias: np.ndarray
    encoder: Weights
    scale: np.ndarray
    shift: np.ndarray


@dataclass(frozen=True, eq=False)
class Shortcut:
    """Gives the components that are the autoencoder's code. It has `weights` for each dtype."""

    xp: ClassVar[ArrayNamespace] = NUMPY
    model: Model
    autoencoder: Autoencoder
    weights: dict[np.dtype, _Folded]

    @property
    def row_cost(self) -> int:
        return max(_MIN_ROW_COST, self.model.scaler.features)

    def encode(self, x: np.ndarray) -> np.ndarray:
        weights = self.weights[x.dtype]
        vectors = as_vectors(self.model.imputed_features(x), self.model.scaler.padded)
        coordinates = (vectors - weights.origin) @ weights.into + weights.bias
        code = self.autoencoder.code(NUMPY, weights.encoder, coordinates)
        return np.asarray(code * weights.scale + weights.shift)


def shortcut(model: Model, count: int) -> Model | Shortcut:
    """What encodes the first `count` components fastest."""
    outer = model.layers[0]
    if not isinstance(outer, Subspace) or not isinstance(outer.inner, TableComponents):
        return model
    flow = outer.inner.flow
    if not isinstance(flow, Autoencoder) or count > flow.code_size:
        return model
    return model.cached("shortcut", partial(_folded, model, flow))


def _folded(model: Model, flow: Autoencoder) -> Shortcut:
    """Multiplies out the linear steps on both sides of the encoder."""
    scaler = model.scaler
    outer = model.cast(model.layer_key(Subspace), np.float64)
    inner = outer["inner"]
    into = outer["read"][:, : flow.width] @ inner["rotation"] / scaler.unit[:, None]

    size = flow.code_size
    batch_norm = model.cast(model.layer_key(BatchNorm), np.float64)
    gain = batch_norm["scale"] / np.sqrt(batch_norm["variance"])
    axes = model.axes(size) * gain[:, None]
    scale = inner["scale"][:size] * np.diag(outer["write"][:size] @ axes)
    shift = -inner["mean"][:size] * scale - batch_norm["mean"] @ axes

    weights = {}
    for dtype in map(np.dtype, ("f4", "f8")):
        origin = scaler.offset.astype(dtype)
        bias = (origin - scaler.offset) @ into  # what rounding the origin has lost
        cast = partial(np.asarray, dtype=dtype)
        encoder = mapped(cast, inner["flow"])
        weights[dtype] = _Folded(origin, cast(into), cast(bias), encoder, cast(scale), cast(shift))
    return Shortcut(model, flow, weights)
