"""Couplings on vectors: some features stay, and set a monotone map of the others."""

from typing import Any

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights
from tfnpca._layers.base import Initializer, Layer, split
from tfnpca._layers.networks import Dense
from tfnpca._layers.spline import Monotone

_MAX_PRODUCT = 128  # features; up to here, multiplying by a permutation costs next to nothing


class Coupling(Spec, tag="coupling"):
    """`keep` has a 1 for each feature that stays, and a 0 for each that changes."""

    keep: str
    network: Dense
    monotone: Monotone

    @classmethod
    def of(cls, keep: np.ndarray, network: Dense, monotone: Monotone) -> "Coupling":
        return cls("".join(map(str, keep.astype(int))), network, monotone)

    def init(self, rng: np.random.Generator) -> Weights:
        return self.network.init(
            rng, self.keep.count("1"), self.keep.count("0") * self.monotone.size
        )

    @property
    def groups(self) -> list[np.ndarray]:
        return [np.flatnonzero(np.array(list(self.keep)) == mark) for mark in "10"]


class Couplings(Layer, tag="couplings"):
    """Computed with the features as the first axis.

    Each of a map's parameters is then contiguous, and a coupling that keeps what the one before it
    changed moves no data at all.
    """

    couplings: tuple[Coupling, ...]

    def init(self, start: Initializer) -> Weights:
        return {str(i): coupling.init(start.rng) for i, coupling in enumerate(self.couplings)}

    def inverse_and_log_det(
        self, xp: ArrayNamespace, w: Weights, x: Array, *, back: bool = False
    ) -> Any:
        total: Array | float = 0.0
        parts, order = [xp.transpose(x)], np.arange(x.shape[1])
        for i, coupling in list(enumerate(self.couplings))[:: -1 if back else 1]:
            groups, monotone = coupling.groups, coupling.monotone
            kept, changed = _regroup(xp, parts, order, groups)
            raw = coupling.network(xp, w[str(i)], kept, transposed=True)
            raw = xp.reshape(raw, (monotone.size, len(groups[1]), xp.shape(x)[0]))
            if back:
                changed = monotone.forward(xp, changed, raw)
            else:
                changed, log_det = monotone.inverse_and_log_det(xp, changed, raw)
                total = total + xp.sum(log_det, axis=0)
            parts, order = [kept, changed], np.concatenate(groups)
        columns = xp.concat(parts, axis=0)
        if len(order) > _MAX_PRODUCT:
            return xp.transpose(xp.take(columns, np.argsort(order), axis=0)), total
        # XLA would fuse the last spline into a transpose, and then could not vectorise it.
        return xp.transpose(columns) @ xp.asarray(np.eye(len(order))[order], x.dtype), total

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return self.inverse_and_log_det(xp, w, z, back=True)[0]


def _regroup(
    xp: ArrayNamespace, parts: list[Array], order: np.ndarray, groups: list[np.ndarray]
) -> Any:
    """The features of each group. `order` names those that `parts` hold between them."""
    sizes = [len(group) for group in groups]
    swapped = sizes == [part.shape[0] for part in parts[::-1]]
    if swapped and np.array_equal(np.concatenate(groups[::-1]), order):
        return parts[::-1]
    places = np.argsort(order)[np.concatenate(groups)]
    return split(xp, xp.take(xp.concat(parts, axis=0), places, axis=0), sizes)
