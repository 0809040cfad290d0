"""The one rule for accepting a model: on validation rows it must clearly beat its baseline.

The baseline is linear PCA, or the model without the step in question. All is measured row by row,
as a change from the baseline, so that the rows' own differences cancel.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

_CLEAR_LOSS = 2.0  # in standard errors
_LEAST_GAIN = 0.005  # a share of the baseline's loss; less is not worth a nonlinear model
_SLACK = 0.05  # a share of the baseline's loss, which one part may give up for a gain in the whole
_NEGLIGIBLE = 1e-9  # of the largest error: the baseline is exact there, up to rounding
_MAX_AUTOCORRELATION = 0.99


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model's losses less its baseline's, in units in which the baseline's are about 1.

    Attributes:
        changes: `[rows, parts]`, with the rows in their own order. A part is the error at one k,
            or anything else that the model must not be worse at.
        total: `[rows]`, the change in the loss that decides.
        margin: The standard errors that make a gain clear. Overfitting already counts against a
            model, so one is enough, unless it was picked from several on these same rows.
    """

    changes: np.ndarray
    total: np.ndarray
    margin: float = 1.0

    @property
    def gain(self) -> float:
        return -float(self.total.mean())

    @property
    def is_accepted(self) -> bool:
        """Whether the total is clearly lower, and no part is clearly higher."""
        if len(self.total) < 2 or not np.isfinite(np.c_[self.total, self.changes]).all():
            return False
        if any(_lower_bound(part, _CLEAR_LOSS) > _SLACK for part in self.changes.T):
            return False
        gains = -self.total - _LEAST_GAIN
        # One far row can decide the mean of a few. So it is also enough that the ranks show a gain,
        # as in Wilcoxon's test, unless the mean then shows a loss.
        signed_ranks = np.sign(gains) * rankdata(np.abs(gains))
        most_rows_gain = _lower_bound(signed_ranks, self.margin) > 0
        mean_loses = _lower_bound(-gains, self.margin) > 0
        return _lower_bound(gains, self.margin) > 0 or (most_rows_gain and not mean_loses)


def relative_changes(errors: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Of `[rows, ks]` errors, over the baseline's mean. A k at which it is exact is left out."""
    means = baseline.mean(axis=0)
    counts = means > _NEGLIGIBLE * means.max()
    return np.asarray((errors - baseline)[:, counts] / means[counts])


def _lower_bound(values: np.ndarray, standard_errors: float) -> float:
    return float(values.mean()) - standard_errors * _standard_error(values)


def _standard_error(values: np.ndarray) -> float:
    """Of the mean. Rows in time order are worth fewer independent ones, as for an AR(1) process."""
    centred = values - values.mean()
    scatter = centred @ centred
    if not scatter:
        return 0.0
    correlation = np.clip(centred[1:] @ centred[:-1] / scatter, 0, _MAX_AUTOCORRELATION)
    independent_rows = len(values) * (1 - correlation) / (1 + correlation)
    return float(np.sqrt(scatter / (len(values) - 1) / independent_rows))
