"""The architectures, as lists of layers. Saved formats 1 and 2 are read through these too."""

import math
from itertools import cycle

import numpy as np

from tfnpca._layers.base import Layer, Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.marginal import Marginal
from tfnpca._layers.multiscale import ActNorm, ChannelCoupling, ChannelMix, Multiscale, level_shapes
from tfnpca._layers.networks import Dense, Residual
from tfnpca._layers.spline import Monotone, Spline
from tfnpca._layers.subspace import Subspace


def ordered_couplings(
    features: int, hidden: int, affine: int, splines: int, reach: float, bins: int = 4
) -> Layer:
    """Affine couplings and then spline ones, on coordinates that are ordered by importance."""
    if features == 1:
        return Marginal(1)
    index = np.arange(features)
    masks = [index % 2 == 0, index >= 8, index // 2 % 2 == 0, index >= 2, index >= 1]
    masks = [side for keep in masks if 0 < keep.sum() < features for side in (keep, ~keep)]
    maps = [Monotone(None, reach)] * affine + [Monotone(Spline(bins), reach)] * splines
    pairs, network = zip(cycle(masks), maps), Dense(hidden, gain=0.5)
    return Couplings(tuple(Coupling.of(keep, network, monotone) for keep, monotone in pairs))


def pixel_layers(shape: tuple[int, ...], hidden: int, couplings: int) -> tuple[Layer, ...]:
    """A map of each pixel, then affine couplings on checkerboards, columns and rows."""
    row, column, channel = np.indices(shape).reshape(3, -1)
    masks = [pattern % 2 == 0 for pattern in (row + column + channel, column, row)]
    masks = [side for keep in masks if not keep.all() for side in (keep, ~keep)][:couplings]
    network, affine = Dense(hidden, gain=0.3), Monotone(None, reach=1.5)
    mixing = Couplings(tuple(Coupling.of(keep, network, affine) for keep in masks))
    return (Marginal(math.prod(shape)), mixing) if masks else (Marginal(math.prod(shape)),)


def subspace(features: int, leading: int, hidden: int, inner: Layer) -> Layer:
    outer = Dense(hidden, gain=0.3) if leading < features else None
    return Subspace(features, leading, inner, outer) if features > 1 else inner


def multiscale(
    shape: tuple[int, ...], levels: int, couplings: int, hidden: int, blocks: int, bins: int = 4
) -> Multiscale:
    """Each side of `shape` must divide by `2 ** levels`."""
    parts = Residual(hidden, blocks), Monotone(Spline(bins, bin_gain=hidden**-0.5))
    stacks = []
    for _, _, c in level_shapes(shape, levels):
        step = ActNorm(c), ChannelMix(c), ChannelCoupling(c, *parts)
        stacks.append(Stack((*step * couplings, ChannelMix(c))))
    return Multiscale(tuple(stacks), shape)
