"""Compares a table's autoencoder with linear PCA, on the validation rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfnpca._components.metrics import doubling
from tfnpca._components.tables.autoencoder import CoordinateAutoencoder
from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.neighbors import nearest_among
from tfnpca._core.rows import sampled_positions

_REFERENCE_ROWS = 4000  # the most training rows that give the outputs' mean, and the neighbours
_SMALLEST_RECALL = 1e-9  # keeps a ratio finite


class AutoencoderScore(NamedTuple):
    """How an autoencoder did.

    Attributes:
        comparison: The comparison with linear PCA, which says whether the autoencoder is accepted.
        error_ratio: `its error / PCA's error`, both with as many components as the code has.
        recall: For a map, the share of the validation rows' neighbours that stay so in the code.
    """

    comparison: Comparison
    error_ratio: float
    recall: float | None = None


class Scorer:
    """Holds the rows that an autoencoder is scored on, in its coordinates.

    Args:
        training: `[rows, width]`.
        validation: `[rows, width]`.
        tail_errors: For each validation row, its squared length along all the other axes.
        neighbors: For a map, how many of each row's neighbours count.
    """

    def __init__(
        self,
        training: np.ndarray,
        validation: np.ndarray,
        tail_errors: np.ndarray,
        neighbors: int | None,
    ) -> None:
        self._reference = training[sampled_positions(len(training), _REFERENCE_ROWS)]
        self._validation = validation
        self._tail_errors = tail_errors
        self._neighbors = neighbors

    def __call__(self, autoencoder: CoordinateAutoencoder) -> AutoencoderScore:
        z = autoencoder.encode(self._validation)
        reference_z = autoencoder.encode(self._reference)
        changes = self._error_changes(autoencoder, z, mean=reference_z.mean(axis=0))
        code_change = changes[:, -1]
        error_ratio = float(1 + code_change.mean())
        if self._neighbors is None:
            # The code must gain, and the smaller k must not lose more than that.
            comparison = Comparison(changes.mean(axis=1, keepdims=True), code_change)
            return AutoencoderScore(comparison, error_ratio)

        # A map must keep as many neighbours as PCA does, and gain in those and the error together.
        k = autoencoder.code_size
        recall = self._recall(reference_z[:, :k], z[:, :k])
        linear_recall = self._recall(self._reference[:, :k], self._validation[:, :k])
        lost = (linear_recall - recall) / max(recall.mean(), linear_recall.mean(), _SMALLEST_RECALL)
        comparison = Comparison(lost[:, None], lost + code_change)
        return AutoencoderScore(comparison, error_ratio, recall.mean())

    def _error_changes(
        self, autoencoder: CoordinateAutoencoder, z: np.ndarray, mean: np.ndarray
    ) -> np.ndarray:
        """`[rows, ks]`: the `relative_changes` from PCA's error, at k = 1, 2, 4 up to the code."""
        x = self._validation
        errors = []
        linear_errors = []
        for k in doubling(autoencoder.code_size):
            is_kept = np.arange(autoencoder.width) < k
            decoded = autoencoder.decode(np.where(is_kept, z, mean))
            errors.append(np.sum((decoded - x) ** 2, axis=1) + self._tail_errors)
            linear_errors.append(np.sum(x[:, k:] ** 2, axis=1) + self._tail_errors)
        return relative_changes(np.transpose(errors), np.transpose(linear_errors))

    @cached_property
    def _true_neighbors(self) -> np.ndarray:
        assert self._neighbors
        return nearest_among(self._reference, self._validation, self._neighbors)

    def _recall(self, reference_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """For each validation row, the share of its neighbours that are so in these codes too."""
        if not np.isfinite(reference_codes).all() or not np.isfinite(codes).all():
            return np.zeros(len(codes))
        in_codes = nearest_among(reference_codes, codes, self._true_neighbors.shape[1])
        pairs = zip(self._true_neighbors, in_codes, strict=True)
        return np.array([np.isin(true, nearest).mean() for true, nearest in pairs])
