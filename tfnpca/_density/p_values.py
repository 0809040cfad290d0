"""p-values: where a row's log-density lies among those of rows that were held out."""

import numpy as np

from tfnpca._core.arrays import NUMPY, Array, ArrayNamespace
from tfnpca._density.batching import in_batches
from tfnpca._density.mixture import Mixture, log_sum_exp

_TAIL = 10  # the lowest held-out scores, whose spread says how fast p falls beyond them
_LOWEST_LOG = -600  # so that a p-value is never 0
_GROUP = 3  # rows that each saved score sums up, at least, as each quantile of a column does
_MAX_SCORES = 20_000  # as many as a fit keeps
_ROUNDING = 1e-6  # nats; a score that many rows share must not fall below its own mean


def empirical_p_values(held_out: np.ndarray, scores: Array, xp: ArrayNamespace = NUMPY) -> Array:
    """The share of `held_out` below each score. Beyond the lowest it falls exponentially."""
    held_out = np.sort(held_out)
    inside = xp.interp(scores, held_out, np.arange(1, len(held_out) + 1) / (len(held_out) + 1))
    tail = held_out[: _TAIL + 1]
    decay = max(np.mean(tail[-1] - tail[:-1]), 1e-6) if len(tail) > 1 else 1.0
    beyond = xp.minimum(scores - held_out[0], 0) / decay
    return inside * xp.exp(xp.maximum(beyond, _LOWEST_LOG))


def microaggregated(scores: np.ndarray) -> np.ndarray:
    """Ascending scores with the same distribution, of which none is one row's own.

    A model gives a row the same score every time, so a saved score would identify its row. These
    lie on the line through the means of small groups of neighbouring scores.
    """
    count = len(scores)
    kept = min(count, _MAX_SCORES)
    edges = np.linspace(0, count, kept // _GROUP + 1).round().astype(int)
    means = np.add.reduceat(np.sort(scores), edges[:-1]) / np.diff(edges)
    middle_ranks = (edges[:-1] + 1 + edges[1:]) / 2
    ranks = np.arange(1, kept + 1) * (count + 1) / (kept + 1)
    return np.asarray(np.interp(ranks, middle_ranks, means) - _ROUNDING)


def expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """Each row's log-density or, if it has missing cells, about what it would be with them.

    That is the log-density of its known cells less the entropy of the others, so rows with
    different missing cells can be compared.
    """
    return in_batches(lambda rows: _expected_log_probs(mixture, rows), mixture, x)


def _expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(x)
    if not is_missing.any():
        return np.asarray(mixture.log_prob(NUMPY, x))
    layout = mixture.layout
    conditional = mixture.given(NUMPY, x)

    # Each component's entropy of the missing numbers, as that of a Gaussian with their scale.
    lacking = is_missing[:, layout.numeric]
    stretch = (mixture.dof + conditional.distance) / (mixture.dof + conditional.known)
    entropy = lacking.sum(axis=1) * np.log(2 * np.pi * np.e * stretch) / 2
    entropy += lacking @ np.log(mixture.unit) - conditional.log_precision / 2
    for column, span in zip(layout.categorical, layout.spans, strict=True):
        logs = mixture.log_tables[span]
        entropy -= np.outer(np.sum(np.exp(logs) * logs, axis=0), is_missing[:, column])

    mean_entropy = np.sum(conditional.responsibilities(NUMPY) * entropy, axis=0)
    return np.asarray(log_sum_exp(NUMPY, conditional.log_joint) - mean_entropy)
