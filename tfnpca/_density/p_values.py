"""p-values: where a row's log-density lies among those of rows that were held out."""

import numpy as np

from tfnpca._density.missing import in_batches
from tfnpca._density.mixture import Mixture, log_sum_exp

_TAIL = 10  # the lowest held-out scores, whose spread says how fast p falls beyond them
_LOWEST_LOG = -600  # so that a p-value is never 0


def shares_below(held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The share of `held_out` below each score. Beyond the lowest it falls exponentially."""
    held_out = np.sort(held_out)
    inside = np.interp(scores, held_out, np.arange(1, len(held_out) + 1) / (len(held_out) + 1))
    tail = held_out[: _TAIL + 1]
    decay = max(np.mean(tail[-1] - tail[:-1]), 1e-6) if len(tail) > 1 else 1.0
    beyond = np.minimum(scores - held_out[0], 0) / decay
    return np.asarray(inside * np.exp(np.maximum(beyond, _LOWEST_LOG)))


def expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    """Each row's log-density or, if it has missing cells, about what it would be with them.

    That is the log-density of its known cells less the entropy of the others, so rows with
    different missing cells can be compared.
    """
    return in_batches(lambda rows: _expected_log_probs(mixture, rows), mixture, x)


def _expected_log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(x)
    if not is_missing.any():
        return np.asarray(mixture.log_prob(np, x))
    layout = mixture.layout
    conditional = mixture.given(np, x)

    # Each component's entropy of the missing numbers, as that of a Gaussian with their scale.
    lacking = is_missing[:, layout.numeric]
    stretch = (mixture.dof + conditional.distance) / (mixture.dof + conditional.known)
    entropy = lacking.sum(axis=1) * np.log(2 * np.pi * np.e * stretch) / 2
    entropy += lacking @ np.log(mixture.unit) - conditional.log_precision / 2
    for column, span in zip(layout.categorical, layout.spans, strict=True):
        logs = mixture.log_tables[span]
        entropy -= np.outer(np.sum(np.exp(logs) * logs, axis=0), is_missing[:, column])

    mean_entropy = np.sum(conditional.responsibilities(np) * entropy, axis=0)
    return np.asarray(log_sum_exp(np, conditional.log_joint) - mean_entropy)
