"""Batches of rows."""

from collections.abc import Callable

import numpy as np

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
