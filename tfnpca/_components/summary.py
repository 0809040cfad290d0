"""What a fit measured, beside the model itself."""

from dataclasses import dataclass

import numpy as np

from tfnpca._components.settings import Identity
from tfnpca._core.statistics import tail_sums

# The key, in a model's weights, of the arrays that were measured and not trained. It is saved.
MEASUREMENTS = "facts"

_SMALLEST_ERROR = 1e-12  # as a share of the total variance; it keeps a ratio of errors finite


@dataclass(frozen=True)
class FitSummary:
    """Every field is plain JSON, and goes into the manifest under its name.

    Attributes:
        identity: The data's fingerprint and the settings that were asked for.
        rows: How many rows were fitted.
        steps: How many steps were scheduled.
        batch_size: The rows in each step.
        kept_step: The step whose weights the model has; 0 is linear PCA in the default recipe. For
            a table of regressions alone, it is the step at which the autoencoder was rejected.
        mean: The columns' means.
        eigenvalues: The eigenvalues of the data's covariance.
        variances: The components' variances.
        ks: The numbers of components at which validation error was measured, from 0.
        errors: The model's mean squared error at each of `ks`.
        linear_errors: Linear PCA's error at each of `ks`.
    """

    identity: Identity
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
        """`[features]`: the share of the squared error that each component removes.

        If the model is `linear` PCA that is known exactly. Otherwise it comes from the validation
        errors, and is NaN if there are none.
        """
        errors = tail_sums(np.array(self.eigenvalues))
        if not linear:
            if not self.ks:
                return np.full(len(self.eigenvalues), np.nan)
            errors = self._errors_at_every_k(errors)
        return np.asarray(-np.diff(errors) / (errors[0] or 1.0))

    def _errors_at_every_k(self, pca_errors: np.ndarray) -> np.ndarray:
        """Between the measured k, the curve takes its shape from linear PCA's. It never rises."""
        measured = np.array([self.linear_errors[0], *self.errors[1:]])
        ratios = measured / np.maximum(pca_errors[self.ks], _SMALLEST_ERROR * pca_errors[0])
        every_ratio = np.interp(range(len(pca_errors)), self.ks, ratios)
        return np.minimum.accumulate(pca_errors * every_ratio)
