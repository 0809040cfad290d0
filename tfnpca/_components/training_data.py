"""The rows that a fitter works on: split for validation, scaled, and with their linear PCA."""

import copy
from collections.abc import Iterator

import numpy as np

from tfnpca._components.base import Fitter
from tfnpca._components.linear import linear_model
from tfnpca._components.wide import is_wide
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Batch
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import principal_axes, scaled, tail_sums
from tfnpca._layers.scaler import ColumnStatistics, Scaler
from tfnpca._training.losses.base import DataStatistics
from tfnpca._training.warm_start import WarmStart

_VALIDATION_SHARE = 0.15
_MAX_VALIDATION_ROWS = 2000


class TrainingData:
    """The rows, and all that is known of them before any training.

    Args:
        fitter: The fitter that will use the rows.
        rows: Complete rows of numbers.
        split: Says which of them are held out first.
        padded: The paper's recipe gives each row this shape, and holds none out.
        warm_start: An earlier model. The axes of both PCAs then take the signs of its axes.

    Attributes:
        is_validation: `[rows]`, marks the `validation` rows. The others are the `training` rows.
        distinct_rows: How many rows there are, with near-duplicates counted once.
        wide: Whether the table is too wide for a covariance, so that PCA finds only leading axes.
        statistics: The column statistics of all the rows.
        training_statistics: The column statistics of the training rows.
        scaler: Converts from the data's units to the flow's.
        linear: Linear PCA of all the rows, with its `eigenvalues`.
        baseline: Linear PCA of the training rows, with its `baseline_eigenvalues`. A model must
            beat it on the validation rows.
    """

    def __init__(
        self,
        fitter: Fitter,
        rows: Rows,
        split: Split,
        padded: tuple[int, ...] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        self.fitter = fitter
        self.rows = rows
        self.split = split
        self.distinct_rows = int(np.sum(split.groups == np.arange(len(rows))))
        self.wide = not padded and fitter.takes_wide and is_wide(rows.shape, len(rows))

        validation_rows = min(round(_VALIDATION_SHARE * len(rows)), _MAX_VALIDATION_ROWS)
        self.is_validation = split.held_out(0 if padded else validation_rows)
        self.training = rows.subset(~self.is_validation)
        self.validation = rows.subset(self.is_validation)

        empty = ColumnStatistics(padded or rows.shape, wide=self.wide)
        self.training_statistics = empty.add(self.training)
        self.statistics = copy.deepcopy(self.training_statistics).add(self.validation)
        self.scaler = Scaler.measure(
            self.statistics, rows.shape, standardize=fitter.standardize, per_pixel=not padded
        )

        pca = linear_model(rows, self.statistics, self.scaler, fitter.components)
        self.linear, self.eigenvalues = pca
        if len(self.validation):
            pca = linear_model(
                self.training, self.training_statistics, self.scaler, fitter.components
            )
        self.baseline, self.baseline_eigenvalues = pca
        if warm_start:
            self.linear = warm_start.with_same_signs(self.linear)
            self.baseline = warm_start.with_same_signs(self.baseline)

    @property
    def can_validate(self) -> bool:
        """Whether there are the two validation rows that a standard error needs."""
        return len(self.validation) >= 2

    @property
    def covariance(self) -> np.ndarray:
        """`[features, features]`: the dequantised training rows' covariance, in flow units."""
        covariance = self.scaler.covariance(self.training_statistics.moments)
        return covariance + np.diag(self.scaler.noise_variance)

    def batch(self, positions: np.ndarray, rng: np.random.Generator) -> Batch:
        """These training rows, `clean` and in the flow's units, and `noise` to dequantise them."""
        clean = self.scaler.transform(self.training.take(positions)).astype("f4")
        return {"clean": clean, "noise": self.scaler.draw_noise(len(clean), rng)}

    def dequantised(self, rows: Rows) -> Iterator[np.ndarray]:
        """Chunks of these rows in the flow's units, with noise that is the same at every call."""
        rng = np.random.default_rng(0)
        for x in rows.chunks():
            yield self.scaler.transform(x) + self.scaler.draw_noise(len(x), rng)

    def loss_statistics(self, descriptor_size: int = 0) -> DataStatistics:
        """What the loss terms are told of the data."""
        variances, _ = principal_axes(scaled(self.covariance, self.scaler.error_scale))
        linear_errors = tail_sums(variances)
        return DataStatistics(
            self.scaler.unit, self.scaler.error_scale, linear_errors, descriptor_size
        )
