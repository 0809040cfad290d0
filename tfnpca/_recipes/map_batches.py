"""Batches of neighbours. Each row is blurred within its neighbourhood, to stand for new rows."""

import numpy as np

from tfnpca._recipes.nearest import nearest
from tfnpca._specs import Weights

_SEARCHED = 50  # leading coordinates by which rows are neighbours; the others are mostly noise
_WHITEN = 0.25  # the power of their spread that they are divided by, or the first would rule
_BLUR, _MAX_BLUR = 0.085, 0.8  # of the way to a neighbour: along one direction, and in all
_FEW = 700  # rows; with fewer, the last of the neighbours is already far away


def searched(x: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Principal coordinates, as neighbours are sought in them."""
    return np.asarray((x * np.maximum(spread / spread[0], 0.05) ** -_WHITEN)[:, :_SEARCHED], "f4")


class Paired:
    """Draws from the rows `among` of `x`, in principal coordinates. A group of twins counts once.

    Attributes:
        count: The neighbours of each row. It is at most a quarter of the rows.
    """

    def __init__(
        self, x: np.ndarray, spread: np.ndarray, among: np.ndarray, groups: np.ndarray, count: int
    ) -> None:
        self._x, self._members = x, among[np.argsort(groups[among], kind="stable")]
        _, self._starts, self._sizes = np.unique(
            groups[self._members], return_index=True, return_counts=True
        )
        points = x[self._members[self._starts]]
        self.count = max(1, min(count, len(points) // 4))
        self._near = nearest(searched(points, spread), self.count)
        self._favour = 1 + min(1.5, _FEW / len(points))
        # The blur has each row's own distance to its neighbours, and the mean shape of such steps.
        closest = self._near.T[:5]
        squared = sum(np.square(points[near] - points) for near in closest) / len(closest)
        shares = np.sum(squared, axis=0) / (np.sum(squared) + 1e-30)
        # Noise that is spread over many directions moves a row little along any one of them.
        blur = min(_MAX_BLUR, _BLUR / (float(np.linalg.norm(shares)) + 1e-30))
        self._length = blur * np.sqrt(np.sum(squared, axis=1, keepdims=True))
        self._shape, self._mix = np.sqrt(shares), min(_MAX_BLUR, 1.5 * blur)

    def _rows(self, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
        return np.asarray(self._members[self._starts[groups] + rng.integers(self._sizes[groups])])

    def _beside(self, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
        ranks = self.count * rng.random(len(groups)) ** self._favour
        return np.asarray(self._near[groups, ranks.astype(int)])

    def draw(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Weights]:
        """The rows' positions in `x`, and the batch. Its second half neighbours its first."""
        half, own = size // 2, rng.integers(len(self._near), size=size - size // 2)
        groups = np.r_[own[:half], self._beside(rng, own[:half]), own[half:]]
        positions = self._rows(rng, groups)
        x, others = self._x[positions], self._x[self._rows(rng, self._beside(rng, groups))]
        x += self._mix * rng.random((size, 1), np.float32) * (others - x)
        noise = rng.standard_normal(x.shape, np.float32) * self._shape
        return positions, {"clean": x, "noise": noise * self._length[groups]}
