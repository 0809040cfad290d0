"""The architectures of formats 1 and 2, which their models and checkpoints only name."""

import math

import numpy as np

from tfnpca._layers.architectures import coupling_masks
from tfnpca._layers.base import Layer
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.networks import Dense
from tfnpca._layers.spline import Monotone, Spline
from tfnpca._saving.legacy.marginal import Marginal
from tfnpca._saving.legacy.subspace import CoupledSubspace


def ordered_couplings(
    features: int, hidden: int, affine: int, splines: int, reach: float, bins: int = 4
) -> Layer:
    """Affine couplings and then spline ones."""
    if features == 1:
        return Marginal(1)
    maps = [Monotone(None, reach)] * affine + [Monotone(Spline(bins), reach)] * splines
    pairs = zip(coupling_masks(features, len(maps)), maps, strict=True)
    network = Dense(hidden, gain=0.5)
    return Couplings(tuple(Coupling.of(keep, network, monotone) for keep, monotone in pairs))


def pixel_layers(shape: tuple[int, ...], hidden: int, couplings: int) -> tuple[Layer, ...]:
    """A map of each pixel, then affine couplings on checkerboards, columns and rows."""
    row, column, channel = np.indices(shape).reshape(3, -1)
    masks = [pattern % 2 == 0 for pattern in (row + column + channel, column, row)]
    masks = [side for keep in masks if not keep.all() for side in (keep, ~keep)][:couplings]
    network = Dense(hidden, gain=0.3)
    affine = Monotone(None, max_log_scale=1.5)
    mixing = Couplings(tuple(Coupling.of(keep, network, affine) for keep in masks))
    return (Marginal(math.prod(shape)), mixing) if masks else (Marginal(math.prod(shape)),)


def subspace(features: int, leading: int, hidden: int, inner: Layer) -> Layer:
    outer = Dense(hidden, gain=0.3) if leading < features else None
    return CoupledSubspace(features, leading, inner, outer) if features > 1 else inner
