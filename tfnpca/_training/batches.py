"""Which rows a step trains on. That depends on the seed and the step alone, so a run can resume."""

from functools import lru_cache

import numpy as np

from tfnpca._core.streams import Stream


class ShuffledBatches:
    """Shuffles the rows anew for each epoch. A batch that reaches its end runs on into the next.

    Args:
        rows: The number of rows.
        size: The rows in a batch.
        seed: The seed of the shuffling and of the other draws.
        neighbors: `[rows, count]`, the positions of each row's neighbours. With these, row
            `i + size // 2` of a batch is a random neighbour of row `i`.
    """

    def __init__(
        self, rows: int, size: int, seed: int, neighbors: np.ndarray | None = None
    ) -> None:
        self._rows = rows
        self._size = size
        self._seed = seed
        self._neighbors = neighbors
        self._order = lru_cache(maxsize=2)(self._shuffle)  # a batch may span two epochs

    def positions(self, step: int) -> np.ndarray:
        """`[size]`: the rows of the batch that follows `step` steps."""
        if self._neighbors is None:
            return self._next_in_order(step, self._size)
        pairs = self._size // 2
        drawn = self._next_in_order(step, self._size - pairs)
        anchors, unpaired = np.split(drawn, [pairs])
        rng = np.random.default_rng([self._seed, Stream.NEIGHBOR_PAIRS, step])
        choices = rng.integers(self._neighbors.shape[1], size=pairs)
        return np.concatenate([anchors, self._neighbors[anchors, choices], unpaired])

    def rng(self, step: int) -> np.random.Generator:
        """The generator for that batch's noise, and for what the loss terms draw."""
        return np.random.default_rng([self._seed, Stream.BATCH, step])

    def _shuffle(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self._seed, Stream.EPOCH_ORDER, epoch])
        return rng.permutation(self._rows)

    def _next_in_order(self, step: int, count: int) -> np.ndarray:
        """The `count` rows that follow `step` such groups, in the epochs' orders end to end."""
        epochs, places = np.divmod(np.arange(step * count, (step + 1) * count), self._rows)
        spanned = range(epochs[0], epochs[-1] + 1)
        return np.concatenate([self._order(epoch)[places[epochs == epoch]] for epoch in spanned])
