"""What a fit found, beside the model itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tfnpca._core.statistics import tail_sums


@dataclass(frozen=True)
class FitSummary:
    """Every field is plain JSON, and goes into the manifest.

    Attributes:
        identity: The data's fingerprint and the settings that were asked for.
        rows: How many rows were fitted.
        steps: How many steps were planned.
        batch_size: The rows in each.
        kept_step: The step whose weights the model has; 0 is linear PCA in the default recipe.
        mean: The columns' means.
        eigenvalues: Of the data's covariance.
        variances: Of the components.
        ks: The numbers of components at which validation error was measured, from 0.
        errors: The model's mean squared error at each.
        linear_errors: Linear PCA's.
    """

    identity: dict[str, Any]
    rows: int
    steps: int
    batch_size: int
    kept_step: int
    mean: list[float]
    eigenvalues: list[float]
    variances: list[float]
    ks: list[int]
    errors: list[float]
    linear_errors: list[float]

    def explained_shares(self, linear: bool) -> np.ndarray:
        """The share of the squared error that each component removes; NaN if it was not measured.

        For linear PCA that is known exactly. Otherwise it comes from the validation errors.
        """
        tails = tail_sums(np.array(self.eigenvalues))
        if not linear and not self.ks:
            return np.full(len(self.eigenvalues), np.nan)
        if not linear:
            # Between the measured k, the curve takes its shape from linear PCA's.
            measured = np.array([self.linear_errors[0], *self.errors[1:]])
            ratios = measured / np.maximum(tails[self.ks], 1e-12 * tails[0])
            tails = np.minimum.accumulate(tails * np.interp(range(len(tails)), self.ks, ratios))
        return np.asarray(-np.diff(tails) / (tails[0] or 1.0))
