"""Whole flows, put together from the layers: spline couplings, and RQ-NSF(C) for images."""

from itertools import cycle, islice

import numpy as np

from tfnpca._layers.base import Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.multiscale import ActNorm, ChannelCoupling, ChannelMix, Multiscale, level_shapes
from tfnpca._layers.networks import Dense, Residual
from tfnpca._layers.spline import Monotone, Spline

_MAX_LOG_SCALE = 1.5  # of a coupling's affine step; it keeps the float32 inverse accurate
_NETWORK_GAIN = 0.5  # halves the pace of the splines, which makes the first steps safe

# The defaults of the layers here, and of the public flows and bijectors that run them.
DEFAULT_COUPLINGS = 6
DEFAULT_HIDDEN = 128
DEFAULT_BINS = 4


def coupling_masks(features: int, couplings: int) -> list[np.ndarray]:
    """Which features stay, for each coupling.

    The masks cycle through five patterns, each followed by its opposite. A pattern that would keep
    all the features, or none, is passed over. Three split off the first few features, which PCA's
    order favours.
    """
    index = np.arange(features)
    every_other = index % 2 == 0
    after_first_eight = index >= 8
    every_other_pair = index // 2 % 2 == 0
    after_first_two = index >= 2
    after_first = index >= 1

    masks = []
    for keep in (every_other, after_first_eight, every_other_pair, after_first_two, after_first):
        if 0 < keep.sum() < features:
            masks += [keep, ~keep]
    if not masks:  # a lone feature has nothing to depend on
        masks = [np.zeros(1, bool)]
    return list(islice(cycle(masks), couplings))


def spline_coupling(keep: np.ndarray, hidden: int, bins: int, *, affine: bool = True) -> Coupling:
    """With `affine`, a shift and a scale come first, which can bring values within the spline."""
    monotone = Monotone(Spline(bins), max_log_scale=_MAX_LOG_SCALE if affine else 0.0)
    return Coupling.of(keep, Dense(hidden, gain=_NETWORK_GAIN), monotone)


def spline_couplings(
    features: int,
    couplings: int = DEFAULT_COUPLINGS,
    hidden: int = DEFAULT_HIDDEN,
    bins: int = DEFAULT_BINS,
) -> Couplings:
    """The layer that `flows.spline_flow` gives as a bijector."""
    masks = coupling_masks(features, couplings)
    return Couplings(tuple(spline_coupling(keep, hidden, bins) for keep in masks))


def multiscale(
    shape: tuple[int, ...],
    levels: int,
    couplings: int,
    hidden: int,
    blocks: int,
    bins: int = DEFAULT_BINS,
) -> Multiscale:
    """The layer that `flows.image_flow` gives as a bijector, with the same arguments."""
    network = Residual(hidden, blocks)
    monotone = Monotone(Spline(bins, bin_gain=hidden**-0.5))
    stacks = []
    for _, _, channels in level_shapes(shape, levels):
        step = (
            ActNorm(channels),
            ChannelMix(channels),
            ChannelCoupling(channels, network, monotone),
        )
        stacks.append(Stack(step * couplings + (ChannelMix(channels),)))
    return Multiscale(tuple(stacks), shape)
