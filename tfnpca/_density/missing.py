"""Imputes missing values from a mixture, given the rest of their rows."""

import numpy as np

from tfnpca._columns.layout import UNSEEN
from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.batching import in_batches
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture


def imputed(mixture: Mixture, margins: Margins, x: np.ndarray) -> np.ndarray:
    """The rows with each missing number's mean, and each missing category's mode."""

    def impute_batch(rows: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(rows)
        if not is_missing.any():
            return rows
        numbers, probabilities = expected_cells(NUMPY, mixture, margins, rows)
        codes = likeliest_categories(mixture, probabilities)
        return np.where(is_missing, mixture.layout.joined(NUMPY, numbers, codes), rows)

    return in_batches(impute_batch, mixture, x)


def expected_cells(
    xp: ArrayNamespace, mixture: Mixture, margins: Margins, x: Array
) -> tuple[Array, Array]:
    """What the mixture expects of each row's missing cells.

    Returns:
        numbers: `[rows, numeric]`. A missing one gets its mean, clipped to its column's range.
            Known ones keep every bit.
        probabilities: `[rows, outcomes]`. Only those of missing categories have a meaning.
    """
    means, probabilities = mixture.expectations(xp, x)
    numbers = mixture.layout.numbers(xp, x)
    is_known = xp.equal(numbers, numbers)
    return xp.where(is_known, numbers, margins.clipped(xp, means)), probabilities


def likeliest_categories(mixture: Mixture, probabilities: np.ndarray) -> list[np.ndarray]:
    """A vector of codes for each categorical column, from `[rows, outcomes]` probabilities."""
    codes = []
    for span in mixture.layout.spans:
        likeliest = probabilities[:, span].argmax(axis=1)
        # The last outcome is the unseen one. It wins only in a column with no category.
        is_unseen = likeliest == span.stop - span.start - 1
        codes.append(np.where(is_unseen, UNSEEN, likeliest).astype(float))
    return codes
