"""p-values: where a row's log-density, its score, lies among those of rows that were held out."""

from functools import partial

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.batching import in_batches
from tfnpca._density.mixture import Mixture, log_sum_exp

_TAIL_SCORES = 10  # the lowest held-out scores, whose spread says how fast p falls beyond them
_MIN_TAIL_SCALE = 1e-6  # nats; those scores may all be equal
_MIN_LOG_FACTOR = -600  # so that a p-value is never 0

_GROUP_SIZE = 3  # `calibrate` averages at least this many scores into each one that it saves
_MAX_SCORES = 20_000  # as many as a fit keeps
_ROUNDING = 1e-6  # nats; a score that many rows share must not fall below its own mean


def empirical_p_values(held_out: np.ndarray, scores: Array, xp: ArrayNamespace = NUMPY) -> Array:
    """The share of `held_out` below each score. Beyond the lowest it falls exponentially."""
    held_out = np.sort(held_out)
    levels = np.arange(1, len(held_out) + 1) / (len(held_out) + 1)
    interpolated = xp.interp(scores, held_out, levels)
    log_factor = xp.minimum(scores - held_out[0], 0) / _tail_scale(held_out)
    return interpolated * xp.exp(xp.maximum(log_factor, _MIN_LOG_FACTOR))


def _tail_scale(ascending: np.ndarray) -> float:
    """Of an exponential tail: how far the lowest scores lie below the next one, on average."""
    tail = ascending[: _TAIL_SCORES + 1]
    if len(tail) < 2:
        return 1.0
    return max(np.mean(tail[-1] - tail[:-1]), _MIN_TAIL_SCALE)


def microaggregated(scores: np.ndarray) -> np.ndarray:
    """Ascending scores with the same distribution, of which none is one row's own.

    A model gives a row the same score every time, so a saved score would identify its row. These
    lie on the line through the means of small groups of neighbouring scores.
    """
    count = len(scores)
    saved_count = min(count, _MAX_SCORES)
    edges = np.linspace(0, count, saved_count // _GROUP_SIZE + 1).round().astype(int)
    group_means = np.add.reduceat(np.sort(scores), edges[:-1]) / np.diff(edges)
    middle_ranks = (edges[:-1] + 1 + edges[1:]) / 2
    ranks = np.arange(1, saved_count + 1) * (count + 1) / (saved_count + 1)
    return np.asarray(np.interp(ranks, middle_ranks, group_means) - _ROUNDING)


def expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """Each row's log-density or, if it has missing cells, about what it would be with them.

    That is the log-density of its known cells less the entropy of the others, so rows with
    different missing cells can be compared.
    """
    return in_batches(partial(_expected_log_probs, mixture), mixture, x)


def _expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(x)
    if not is_missing.any():
        return np.asarray(mixture.log_prob(NUMPY, x))
    layout = mixture.layout
    conditional = mixture.conditional(NUMPY, x)

    # Each component's entropy of the missing numbers, as that of a Gaussian with their scale.
    is_missing_number = is_missing[:, layout.numeric]
    inflation = (mixture.dof + conditional.distance) / (mixture.dof + conditional.known_count)
    entropy = is_missing_number.sum(axis=1) * np.log(2 * np.pi * np.e * inflation) / 2
    entropy += is_missing_number @ np.log(mixture.unit) - conditional.log_precision / 2

    for column, span in zip(layout.categorical, layout.spans, strict=True):
        log_table = mixture.log_tables[span]
        column_entropy = -np.sum(np.exp(log_table) * log_table, axis=0)
        entropy += np.outer(column_entropy, is_missing[:, column])

    mean_entropy = np.sum(conditional.responsibilities(NUMPY) * entropy, axis=0)
    return np.asarray(log_sum_exp(NUMPY, conditional.log_joint) - mean_entropy)
