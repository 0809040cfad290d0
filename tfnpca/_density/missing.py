"""Missing values under a mixture: their imputation, and batches of rows that lack about as many."""

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.batching import in_batches
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture


def expected_cells(
    xp: ArrayNamespace, mixture: Mixture, margins: Margins, x: Array
) -> tuple[Array, Array]:
    """The numbers, with each missing one's mean within its range, and the outcomes' probabilities.

    Known numbers keep every bit. Only the probabilities of missing categories have a meaning.
    """
    means, probabilities = mixture.expectations(xp, x)
    numbers = mixture.layout.numbers(xp, x)
    return xp.where(xp.equal(numbers, numbers), numbers, margins.clipped(xp, means)), probabilities


def likeliest_categories(mixture: Mixture, probabilities: np.ndarray) -> list[np.ndarray]:
    """For each categorical column, from `[rows, outcomes]`. A column with no category gives -1."""
    codes = []
    for span in mixture.layout.spans:
        best = probabilities[:, span].argmax(axis=1)
        codes.append(np.where(best == span.stop - span.start - 1, -1.0, best))
    return codes


def imputed(mixture: Mixture, margins: Margins, x: np.ndarray) -> np.ndarray:
    """The rows with each missing number's mean, and each missing category's mode."""

    def batch(rows: np.ndarray) -> np.ndarray:
        if not np.isnan(rows).any():
            return rows
        numbers, probabilities = expected_cells(NUMPY, mixture, margins, rows)
        filled = mixture.layout.joined(NUMPY, numbers, likeliest_categories(mixture, probabilities))
        return np.where(np.isnan(rows), filled, rows)

    return in_batches(batch, mixture, x)
