"""The architectures. Saved models depend on the order of their weights and on their masks."""

import math
from dataclasses import dataclass

import numpy as np

from tfnpca._bijectors.base import Layer, Stack
from tfnpca._bijectors.continuous import Continuous
from tfnpca._bijectors.coupling import Coupling, DenseCouplings
from tfnpca._bijectors.marginal import Marginal
from tfnpca._bijectors.multiscale import ActNorm, ChannelMix, Multiscale, level_shapes
from tfnpca._bijectors.spline import Monotone
from tfnpca._bijectors.subspace import Basis, Subspace
from tfnpca._config import Config
from tfnpca._flows.networks import VelocityField, dense_network, residual_network

MARGINAL_PIECES = 11


@dataclass(frozen=True)
class Anchors:
    """Constants that a flow takes from the data. They are saved among its weights.

    Attributes:
        knots: `[MARGINAL_PIECES + 1, n]`, for the map of single pixels.
        read: `[n, m]`, to the leading principal coordinates.
        write: `[m, n]`, back from them.
    """

    knots: np.ndarray
    read: np.ndarray
    write: np.ndarray

    @classmethod
    def blank(cls, config: Config, features: int) -> "Anchors":
        """Placeholders of the right shapes, for a flow whose weights are about to be loaded."""
        leading = subspace_size(config, features)
        read = np.zeros((features, leading))
        return cls(np.zeros((MARGINAL_PIECES + 1, features)), read, read.T)


def subspace_size(config: Config, features: int) -> int:
    return features if features <= 2 * config.subspace else config.subspace


def build_flow(
    config: Config,
    shape: tuple[int, ...],
    anchors: Anchors | None = None,
    *,
    for_training: bool = False,
) -> Layer:
    """The flow on flattened rows of `shape`, seeded by the config.

    With `for_training`, a multiscale flow has compiled parts, which a SavedModel should not hold.
    """
    rng = np.random.default_rng([config.seed, 0])
    features = math.prod(shape)
    if config.architecture == "identity":
        return Stack([])
    if config.architecture == "multiscale":
        return _multiscale(config, shape, rng, for_training)
    if config.architecture == "continuous":
        return Continuous(
            VelocityField(features, config.hidden, rng, still=config.starts_as_pca),
            training_steps=config.training_solver_steps,
            steps=config.solver_steps,
        )
    anchors = anchors or Anchors.blank(config, features)
    if features == 1:
        return Marginal(anchors.knots)
    layers: list[Layer] = []
    if config.architecture == "image":
        layers.append(Marginal(anchors.knots))
        affine, masks = Monotone(bins=0, reach=1.5), _pixel_masks(shape)[: config.pixel_couplings]
        couplings = [dense_coupling(keep, config.hidden, affine, rng, gain=0.3) for keep in masks]
        layers.append(DenseCouplings(couplings))
    if not config.starts_as_pca:
        return Stack([*layers, coupling_stack(features, config, rng)])
    return Stack([*layers, _subspace(config, anchors, rng)])


def dense_coupling(
    keep: np.ndarray, hidden: int, transform: Monotone, rng: np.random.Generator, gain: float = 1.0
) -> Coupling:
    outputs = transform.size * int((~keep).sum())
    network = dense_network(int(keep.sum()), outputs, hidden, rng, gain=gain)
    return Coupling(keep, network, transform)


def coupling_stack(features: int, config: Config, rng: np.random.Generator) -> Stack:
    """Couplings on coordinates that are ordered by importance."""
    index = np.arange(features)
    splits = [index % 2 == 0, index >= 8, index // 2 % 2 == 0, index >= 2, index >= 1]
    splits = [keep for keep in splits if 0 < keep.sum() < features]
    layers = []
    for i in range(config.couplings):
        bins = config.bins * (i >= config.couplings - config.spline_couplings)
        transform = Monotone(bins, reach=config.reach)
        keep = splits[i // 2 % len(splits)]
        layers.append(dense_coupling(keep ^ bool(i % 2), config.hidden, transform, rng, gain=0.5))
    return DenseCouplings(layers)


def _subspace(config: Config, anchors: Anchors, rng: np.random.Generator) -> Subspace:
    features, leading = anchors.read.shape
    basis, inner = Basis(anchors.read, anchors.write), coupling_stack(leading, config, rng)
    if leading == features:
        return Subspace(basis, inner)
    predictor = dense_network(leading, features, config.outer_hidden, rng, gain=0.3)
    refiner = dense_network(features, leading, config.outer_hidden, rng, gain=0.3)
    return Subspace(basis, inner, predictor, refiner)


def _pixel_masks(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Checkerboards, columns and rows, each followed by its complement."""
    row, column, channel = np.indices(shape).reshape(3, -1)
    masks = [pattern % 2 == 0 for pattern in (row + column + channel, column, row)]
    return [keep for mask in masks if not mask.all() for keep in (mask, ~mask)]


def _multiscale(
    config: Config, shape: tuple[int, ...], rng: np.random.Generator, compiled: bool
) -> Multiscale:
    """RQ-NSF(C), after Durkan et al. (2019)."""
    transform = Monotone(bins=config.bins, affine=False, bin_gain=config.hidden**-0.5)
    levels = []
    for height, width, channels in level_shapes(shape, config.levels):
        half = channels // 2
        layers: list[Layer] = []
        for _ in range(config.couplings):
            network = residual_network(
                (height, width, half),
                transform.size * half,
                config.hidden,
                config.blocks,
                rng,
                compiled=compiled,
            )
            keep = np.arange(channels) < half
            coupling = Coupling(keep, network, transform, event_ndims=3, compile_transform=compiled)
            layers += [ActNorm(channels), ChannelMix(channels, rng), coupling]
        levels.append(Stack([*layers, ChannelMix(channels, rng)], event_ndims=3))
    return Multiscale(shape, levels)
