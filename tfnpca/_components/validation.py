"""The one rule for accepting a model: on validation rows it must clearly beat its baseline.

The baseline is linear PCA, or the model without the step in question. All is measured row by row,
as a change from the baseline, so that the rows' own differences cancel.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata


@dataclass(frozen=True)
class AcceptanceSettings:
    """What counts as a gain, and what as a loss.

    Attributes:
        least_gain: A share of the baseline's loss. Less is not worth a nonlinear model.
        slack: The share of the baseline's loss that one part may give up for a gain in the total.
        clear_loss: The standard errors by which a part must exceed that, to count as worse.
        negligible: A share of the baseline's largest error. Below it the baseline is exact, up to
            rounding.
        max_autocorrelation: Keeps the number of independent rows above zero.
    """

    least_gain: float = 0.005
    slack: float = 0.05
    clear_loss: float = 2.0
    negligible: float = 1e-9
    max_autocorrelation: float = 0.99


SETTINGS = AcceptanceSettings()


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
        """How much lower the total is, on average."""
        return -float(self.total.mean())

    @property
    def is_accepted(self) -> bool:
        """Whether the total is clearly lower, and no part is clearly higher."""
        if len(self.total) < 2 or not np.isfinite(np.c_[self.total, self.changes]).all():
            return False
        return not self._any_part_loses() and self._total_gains()

    def _any_part_loses(self) -> bool:
        bounds = (_lower_bound(part, SETTINGS.clear_loss) for part in self.changes.T)
        return any(bound > SETTINGS.slack for bound in bounds)

    def _total_gains(self) -> bool:
        gains = -self.total - SETTINGS.least_gain
        if self._is_clearly_positive(gains):
            return True
        # One far row can decide the mean of a few. So it is also enough that the ranks show a gain,
        # as in Wilcoxon's test, unless the mean then shows a loss.
        signed_ranks = np.sign(gains) * rankdata(np.abs(gains))
        return self._is_clearly_positive(signed_ranks) and not self._is_clearly_positive(-gains)

    def _is_clearly_positive(self, values: np.ndarray) -> bool:
        return _lower_bound(values, self.margin) > 0


def relative_changes(errors: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """`[rows, ks]`: `(errors - baseline) / mean(baseline)`.

    A k at which the baseline is exact is left out.
    """
    means = baseline.mean(axis=0)
    has_error = means > SETTINGS.negligible * means.max()
    return np.asarray((errors - baseline)[:, has_error] / means[has_error])


def _lower_bound(values: np.ndarray, standard_errors: float) -> float:
    """A lower confidence bound on the values' mean, so many standard errors below it."""
    return float(values.mean()) - standard_errors * _standard_error(values)


def _standard_error(values: np.ndarray) -> float:
    """The standard error of the values' mean.

    Rows in time order are worth fewer independent ones, as for an AR(1) process.
    """
    centred = values - values.mean()
    scatter = centred @ centred
    if not scatter:
        return 0.0
    correlation = np.clip(centred[1:] @ centred[:-1] / scatter, 0, SETTINGS.max_autocorrelation)
    independent_rows = len(values) * (1 - correlation) / (1 + correlation)
    return float(np.sqrt(scatter / (len(values) - 1) / independent_rows))
