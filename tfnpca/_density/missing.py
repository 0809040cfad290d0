"""Missing values under a mixture: their imputation, and batches of rows that lack about as many."""

from collections.abc import Callable

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture

BATCH_VALUES = 2**19  # in the arrays of one batch, which then stay in the CPU's cache


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], mixture: Mixture, x: np.ndarray
) -> np.ndarray:
    """`function` of all the rows, a batch at a time.

    A batch costs as much as its row with most missing numbers, and little if its rows all lack the
    same ones. So rows are sorted by their patterns, and complete rows have batches of their own.
    """
    is_missing = np.isnan(x)
    counts = is_missing.sum(axis=1)
    patterns = np.unique(np.packbits(is_missing[counts > 0], axis=1), axis=0, return_inverse=True)
    pattern = np.full(len(x), -1)
    pattern[counts > 0] = patterns[1].ravel()
    order = np.lexsort((pattern, -counts))
    incomplete = np.count_nonzero(counts)
    most = max(1, BATCH_VALUES // mixture.row_cost())

    results: list[np.ndarray] = []
    start = 0
    while start < len(x) or not results:
        rows = order[start : start + most]
        if start < incomplete:
            alike = np.count_nonzero(pattern[rows] == pattern[rows[0]])
            affordable = 4 * BATCH_VALUES // mixture.row_cost(int(counts[rows[0]]))
            rows = rows[: min(max(alike, affordable), incomplete - start)]
        results.append(function(x[rows]))
        start += len(rows)
    return np.asarray(np.concatenate(results)[np.argsort(order)])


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
