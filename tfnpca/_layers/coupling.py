"""Couplings on vectors: some features stay, and set a monotone map of the others."""

from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights
from tfnpca._layers.base import Initializer, Layer, split
from tfnpca._layers.networks import Dense
from tfnpca._layers.spline import Monotone

_MAX_PERMUTATION_MATRIX = 128  # features; up to here, multiplying by one costs next to nothing


class Coupling(Spec, tag="coupling"):
    """The settings of one coupling. `Couplings` runs it.

    Attributes:
        keep: The mask as text: a 1 for each feature that stays, and a 0 for each that changes.
        network: Turns the features that stay into the parameters of `monotone`.
        monotone: The map of each feature that changes.
    """

    keep: str
    network: Dense
    monotone: Monotone

    @classmethod
    def of(cls, keep: np.ndarray, network: Dense, monotone: Monotone) -> "Coupling":
        """From a mask of booleans."""
        return cls("".join(map(str, keep.astype(int))), network, monotone)

    def init(self, rng: np.random.Generator) -> Weights:
        outputs = self.keep.count("0") * self.monotone.size
        return self.network.init(rng, self.keep.count("1"), outputs)

    @property
    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the features that stay, and of those that change."""
        stays = np.array(list(self.keep)) == "1"
        return np.flatnonzero(stays), np.flatnonzero(~stays)

    def parameters(self, xp: ArrayNamespace, w: Weights, staying: Array, x: Array) -> Array:
        """`[monotone.size, changing, rows]`, from `[staying, rows]`. `x` has as many rows."""
        raw = self.network(xp, w, staying, transposed=True)
        return xp.reshape(raw, (self.monotone.size, self.keep.count("0"), xp.shape(x)[0]))


class Couplings(Layer, tag="couplings"):
    """Couplings in order from data to latent. Each one's weights are named by its place.

    They compute with the features as the first axis. Each of a map's parameters is then contiguous,
    and a coupling that keeps what the one before it changed moves no data at all.
    """

    couplings: tuple[Coupling, ...]

    def init(self, start: Initializer) -> Weights:
        return {str(i): coupling.init(start.rng) for i, coupling in enumerate(self.couplings)}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        total: Array | float = 0.0
        features = _Features.of(xp, x)
        for place, coupling in enumerate(self.couplings):
            (staying, changing), order = features.grouped(xp, coupling)
            raw = coupling.parameters(xp, w[str(place)], staying, x)
            changed, log_slopes = coupling.monotone.inverse_and_log_det(xp, changing, raw)
            total = total + xp.sum(log_slopes, axis=0)
            features = _Features([staying, changed], order)
        return features.as_rows(xp), total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        features = _Features.of(xp, z)
        for place, coupling in reversed(list(enumerate(self.couplings))):
            (staying, changing), order = features.grouped(xp, coupling)
            raw = coupling.parameters(xp, w[str(place)], staying, z)
            changed = coupling.monotone.forward(xp, changing, raw)
            features = _Features([staying, changed], order)
        return features.as_rows(xp)


class _Features(NamedTuple):
    """Rows on their way through the couplings.

    Attributes:
        parts: Arrays of `[some features, rows]`.
        order: The number of each feature in the parts, one part after the other.
    """

    parts: list[Array]
    order: np.ndarray

    @classmethod
    def of(cls, xp: ArrayNamespace, x: Array) -> "_Features":
        return cls([xp.transpose(x)], np.arange(x.shape[1]))

    def grouped(self, xp: ArrayNamespace, coupling: Coupling) -> "_Features":
        """In two parts: the features that the coupling keeps, and those that it changes."""
        staying, changing = coupling.groups
        order = np.concatenate([staying, changing])
        sizes = [len(staying), len(changing)]
        swapped = self.parts[::-1]
        is_opposite = np.array_equal(self.order, np.concatenate([changing, staying]))
        if is_opposite and sizes == [part.shape[0] for part in swapped]:
            return _Features(swapped, order)
        places = np.argsort(self.order)[order]
        reordered = xp.take(xp.concat(self.parts, axis=0), places, axis=0)
        return _Features(split(xp, reordered, sizes), order)

    def as_rows(self, xp: ArrayNamespace) -> Array:
        """`[rows, features]`, in the features' own order."""
        joined = xp.concat(self.parts, axis=0)
        if len(self.order) > _MAX_PERMUTATION_MATRIX:
            return xp.transpose(xp.take(joined, np.argsort(self.order), axis=0))
        # XLA would fuse the last spline into a transpose, and then could not vectorise it.
        permutation = np.eye(len(self.order))[self.order]
        return xp.transpose(joined) @ xp.asarray(permutation, joined.dtype)
