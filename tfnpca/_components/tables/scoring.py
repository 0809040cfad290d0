"""Compares a table's autoencoder with linear PCA, on the validation rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfnpca._components.metrics import doubling
from tfnpca._components.tables.autoencoder import CoordinateFlow
from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.neighbours import nearest_among
from tfnpca._core.rows import Rows

_REFERENCE_ROWS = 4000  # the most training rows that give the outputs' mean, and the neighbours
_SMALLEST_RECALL = 1e-9  # keeps a ratio finite


class Score(NamedTuple):
    """How an autoencoder did.

    Attributes:
        comparison: With linear PCA. It says whether the autoencoder is accepted.
        error_ratio: Its error with the whole code, over PCA's with as many components.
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
        unread_errors: For each validation row, its squared length along all the other axes.
        neighbours: For a map, how many of each row's count.
    """

    def __init__(
        self,
        training: np.ndarray,
        validation: np.ndarray,
        unread_errors: np.ndarray,
        neighbours: int | None,
    ) -> None:
        self._reference = Rows.of(training).sample(_REFERENCE_ROWS).take()
        self._validation = validation
        self._unread_errors = unread_errors
        self._neighbours = neighbours

    def __call__(self, flow: CoordinateFlow) -> Score:
        z = flow.encode(self._validation)
        reference_z = flow.encode(self._reference)
        changes = self._error_changes(flow, z, mean=reference_z.mean(axis=0))
        code_change = changes[:, -1]
        error_ratio = float(1 + code_change.mean())
        if self._neighbours is None:
            # The code must gain, and the smaller k must not lose more than that.
            return Score(Comparison(changes.mean(axis=1, keepdims=True), code_change), error_ratio)

        # A map must keep as many neighbours as PCA does, and gain in those and the error together.
        k = flow.code_size
        recall = self._recall(reference_z[:, :k], z[:, :k])
        linear_recall = self._recall(self._reference[:, :k], self._validation[:, :k])
        lost = (linear_recall - recall) / max(recall.mean(), linear_recall.mean(), _SMALLEST_RECALL)
        return Score(Comparison(lost[:, None], lost + code_change), error_ratio, recall.mean())

    def _error_changes(self, flow: CoordinateFlow, z: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """`[rows, ks]`, relative to PCA's error, at each doubling of k up to the code's size."""
        x = self._validation
        errors = []
        linear_errors = []
        for k in doubling(flow.code_size):
            is_kept = np.arange(flow.width) < k
            decoded = flow.decode(np.where(is_kept, z, mean))
            errors.append(np.sum((decoded - x) ** 2, axis=1) + self._unread_errors)
            linear_errors.append(np.sum(x[:, k:] ** 2, axis=1) + self._unread_errors)
        return relative_changes(np.transpose(errors), np.transpose(linear_errors))

    @cached_property
    def _true_neighbours(self) -> np.ndarray:
        assert self._neighbours
        return nearest_among(self._reference, self._validation, self._neighbours)

    def _recall(self, reference_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """For each validation row, the share of its neighbours that are so in these codes too."""
        if not np.isfinite(reference_codes).all() or not np.isfinite(codes).all():
            return np.zeros(len(codes))
        in_codes = nearest_among(reference_codes, codes, self._true_neighbours.shape[1])
        pairs = zip(self._true_neighbours, in_codes, strict=True)
        return np.array([np.isin(true, nearest).mean() for true, nearest in pairs])
