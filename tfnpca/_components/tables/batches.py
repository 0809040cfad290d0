"""The rows of a training step: how each is perturbed, and how many components it keeps.

A table has few rows for a network, which would learn them by heart. So no row is seen as it is:
each is moved towards a neighbour, as in mixup, and gets noise, as in a denoising autoencoder.
"""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.neighbors import nearest_rows
from tfnpca._core.specs import Batch


@dataclass(frozen=True)
class Sampling:
    """How a batch is drawn. Most of its rows keep exactly the code.

    Attributes:
        below_share: The share of the rows that keep only a part of the code.
        beyond_share: The share of the rows that keep the code and some residuals.
        least_ratio: That share is multiplied by `max(error_ratio, least_ratio)`.
        far_boost: A row is drawn in proportion to `sqrt(1 + far_boost * ‖x‖² / mean(‖x‖²))`. A few
            far rows often hold much of the error.
        blur: The strength `b = min(1, blur / sqrt(rows))` says how far a row moves towards a
            neighbour, and how much noise it gets. More rows lie closer together.
        mixing: A row moves at most `min(1, mixing * b)` of the way towards a neighbour.
        noise: The largest noise is `noise * b` standard deviations of the residuals.
        scatter: The rows that keep residuals are thrown off the data by this many standard
            deviations on average. Decoding magnifies a dropped residual by the encoder's slope,
            and these rows keep that slope low wherever a new row may fall.
        neighbors: How many of a row's nearest it may move towards, unless the user names a number.
        rows_per_neighbor: No row has more than `rows // rows_per_neighbor` neighbours.
        rank_power: A neighbour's rank is `count * uniform ** rank_power`, so nearer ones are drawn
            more often, as UMAP weighs them more.
    """

    below_share: float = 0.1
    beyond_share: float = 0.2
    least_ratio: float = 0.3
    far_boost: float = 2.0
    blur: float = 11.0
    mixing: float = 2.0
    noise: float = 0.35
    scatter: float = 0.5
    neighbors: int = 10
    rows_per_neighbor: int = 4
    rank_power: int = 2


SAMPLING = Sampling()


def plain_pairs(size: int) -> int:
    """How many rows at the start of each half of a batch are never thrown off the data."""
    half = size // 2
    return half - round(SAMPLING.beyond_share * half)


class PerturbedBatches:
    """Draws batches from some rows.

    Args:
        x: `[rows, width]`, the coordinates of distinct rows.
        code_size: How many of the autoencoder's outputs are its code.
        neighbors: With a number, the second half of a batch holds one of that many neighbours for
            each row of the first half.

    Attributes:
        neighbor_count: How many neighbours each row has here.
    """

    def __init__(self, x: np.ndarray, code_size: int, neighbors: int | None) -> None:
        self._x = x.astype("f4")
        self._code_size = code_size
        self._is_paired = neighbors is not None
        self._spread = self._x.std(axis=0)

        most_neighbors = len(x) // SAMPLING.rows_per_neighbor
        self.neighbor_count = max(1, min(neighbors or SAMPLING.neighbors, most_neighbors))
        self._nearest = nearest_rows(self._x, self.neighbor_count)

        squared_lengths = np.sum(x**2, axis=1)
        odds = np.sqrt(1 + SAMPLING.far_boost * squared_lengths / squared_lengths.mean())
        self._cumulative_odds = np.cumsum(odds)[:-1] / odds.sum()

        blur = min(1.0, SAMPLING.blur / np.sqrt(len(x)))
        residual_spread = np.sqrt(np.mean(self._spread[code_size:] ** 2))
        self._longest_move = min(1.0, SAMPLING.mixing * blur)
        self._largest_noise = SAMPLING.noise * blur * residual_spread

    def draw(self, rng: np.random.Generator, size: int, error_ratio: float) -> Batch:
        """A batch. The model gets `clean + noise`, keeps `kept` components, and must give `clean`.

        Args:
            rng: The generator of every draw.
            size: The rows in the batch.
            error_ratio: At present, `the code's error / PCA's error`. The rows that keep residuals
                become fewer with it, or they would come to outweigh the code.
        """
        rows = self._mixed_rows(rng, size)
        noise = self._largest_noise * rng.random((size, 1)) * rng.standard_normal(rows.shape)
        kept = self._kept_counts(rng, size, error_ratio)

        # Kept residuals hand their noise back, so in those rows it is part of the target.
        is_beyond = kept > self._code_size
        rows[is_beyond] += noise[is_beyond] + self._scatter(rng, int(is_beyond.sum()))
        noise[is_beyond] = 0
        return {"clean": rows, "noise": noise.astype("f4"), "kept": kept}

    def _mixed_rows(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Random rows, each moved a random part of the way to a neighbour."""
        positions = np.searchsorted(self._cumulative_odds, rng.random(size))
        if self._is_paired:
            half = size // 2
            positions[half : 2 * half] = self._a_neighbor_of_each(rng, positions[:half])
        rows = self._x[positions]
        towards = self._x[self._a_neighbor_of_each(rng, positions)] - rows
        rows += self._longest_move * rng.random((size, 1)) * towards
        return np.asarray(rows)

    def _a_neighbor_of_each(self, rng: np.random.Generator, positions: np.ndarray) -> np.ndarray:
        ranks = self._nearest.shape[1] * rng.random(len(positions)) ** SAMPLING.rank_power
        return np.asarray(self._nearest[positions, ranks.astype(int)])

    def _kept_counts(self, rng: np.random.Generator, size: int, error_ratio: float) -> np.ndarray:
        """Draws each row's k. Below the code's size and beyond it, k is log-uniform."""
        code_size = self._code_size
        width = self._x.shape[1]
        below = code_size ** rng.random(size)
        beyond = (code_size + 1) * (width / (code_size + 1)) ** rng.random(size)
        place_in_half = np.arange(size) % (size // 2)  # the two rows of a pair have the same
        is_beyond = place_in_half >= plain_pairs(size)
        is_beyond &= rng.random(size) < max(error_ratio, SAMPLING.least_ratio)
        is_below = rng.random(size) < SAMPLING.below_share
        kept = np.select([is_beyond, is_below], [beyond, below], code_size)
        return np.asarray(np.minimum(kept, width - 1), np.int32)

    def _scatter(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`[count, width]`: moves that throw rows off the data."""
        distances = SAMPLING.scatter * rng.exponential(size=(count, 1))
        directions = self._spread * rng.standard_normal((count, len(self._spread)))
        return np.asarray(distances * directions)
