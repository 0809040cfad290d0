"""Applies a function of a mixture to many rows, in batches of bounded memory."""

from collections.abc import Callable

import numpy as np

from tfnpca._density.mixture import Mixture

BATCH_VALUES = 2**19  # in the arrays of one batch, which then stay in the CPU's cache
_MIXED_BATCH_VALUES = 4 * BATCH_VALUES  # the limit where the rows lack different cells


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], mixture: Mixture, x: np.ndarray
) -> np.ndarray:
    """`function` of all the rows, a batch at a time. The results are in the order of `x`.

    A batch costs as much as its row with most missing numbers, and little if its rows all lack the
    same ones. So rows are sorted by their patterns, and complete rows have batches of their own.
    """
    if not len(x):
        return np.asarray(function(x))
    batches = _batches(mixture, np.isnan(x))
    results = np.concatenate([function(x[rows]) for rows in batches])
    return np.asarray(results[np.argsort(np.concatenate(batches))])


def _batches(mixture: Mixture, is_missing: np.ndarray) -> list[np.ndarray]:
    """The positions of each batch's rows. Those with most missing values come first."""
    missing_counts = is_missing.sum(axis=1)
    patterns = _pattern_numbers(is_missing, is_incomplete=missing_counts > 0)
    order = np.lexsort((patterns, -missing_counts))
    incomplete_rows = int(np.count_nonzero(missing_counts))
    max_rows = max(1, BATCH_VALUES // mixture.row_cost())

    batches = []
    start = 0
    while start < len(order):
        rows = order[start : start + max_rows]
        if start < incomplete_rows:
            first = rows[0]
            same_pattern = int(np.count_nonzero(patterns[rows] == patterns[first]))
            affordable = _MIXED_BATCH_VALUES // mixture.row_cost(int(missing_counts[first]))
            rows = rows[: min(max(same_pattern, affordable), incomplete_rows - start)]
        batches.append(rows)
        start += len(rows)
    return batches


def _pattern_numbers(is_missing: np.ndarray, is_incomplete: np.ndarray) -> np.ndarray:
    """`[rows]`: equal for rows that lack the same cells, and -1 for complete rows."""
    packed = np.packbits(is_missing[is_incomplete], axis=1)
    _, inverse = np.unique(packed, axis=0, return_inverse=True)
    patterns = np.full(len(is_missing), -1)
    patterns[is_incomplete] = inverse.ravel()
    return patterns
