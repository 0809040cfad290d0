"""Which rows a step trains on: a function of the seed and the step alone."""

from functools import lru_cache

import numpy as np

_ORDER, _NOISE, _PARTNER = 1, 2, 5  # separate streams of one seed


class Batches:
    """Every batch is full: one that reaches the end of an epoch runs on into the next.

    With `neighbours`, a batch's second half holds one of them for each row in its first half.
    """

    def __init__(
        self, rows: int, size: int, seed: int, neighbours: np.ndarray | None = None
    ) -> None:
        self._rows, self._size, self._seed, self._neighbours = rows, size, seed, neighbours
        self._order = lru_cache(maxsize=2)(
            lambda epoch: np.random.default_rng([seed, _ORDER, epoch]).permutation(rows)
        )

    def positions(self, step: int) -> np.ndarray:
        if self._neighbours is None:
            return self._in_order(step, self._size)
        half, own = self._size // 2, self._in_order(step, self._size - self._size // 2)
        rng = np.random.default_rng([self._seed, _PARTNER, step])
        partners = self._neighbours[own[:half], rng.integers(self._neighbours.shape[1], size=half)]
        return np.concatenate([own[:half], partners, own[half:]])

    def _in_order(self, step: int, size: int) -> np.ndarray:
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), self._rows)
        spanned = range(epochs[0], epochs[-1] + 1)
        return np.concatenate([self._order(epoch)[places[epochs == epoch]] for epoch in spanned])

    def rng(self, step: int) -> np.random.Generator:
        """For the step's noise and other draws."""
        return np.random.default_rng([self._seed, _NOISE, step])
