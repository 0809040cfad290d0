"""What every recipe starts from, and ends with."""

import copy
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tfnpca._components.linear import any_linear_model
from tfnpca._components.loadings import slopes
from tfnpca._components.metrics import errors, log_probs
from tfnpca._components.summary import FitSummary
from tfnpca._components.wide import is_wide
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Spec, Weights
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import principal_axes, scaled, tail_sums
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.scaler import ColumnStatistics, Scaler
from tfnpca._training.losses.base import DataStatistics
from tfnpca._training.optimizer import Schedule
from tfnpca._training.run import Run
from tfnpca._training.warm_start import WarmStart

MIN_ROWS = 100  # fewer cannot tell a gain from noise
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.15, 2000


class Fit(NamedTuple):
    """The model, linear PCA on the same rows, and the record."""

    model: FlowModel
    linear: FlowModel
    record: FitSummary


class Outcome(NamedTuple):
    """`validated` is `model` as it was before it saw the held-out rows."""

    model: FlowModel
    validated: FlowModel
    kept_step: int = 0
    variances: np.ndarray | None = None  # of the components, where the model's spread is not that

    def for_mixture(self) -> "Outcome":
        """Without the model's own density, so that the mixture takes its place."""
        weights = {name: w for name, w in self.model.weights.items() if name != "density"}
        return self._replace(model=replace(self.model, density=None, weights=weights))


class Fitter(Spec):
    """Every setting of one fit. A checkpoint holds it, so a run resumes as it began."""

    takes_wide: ClassVar[bool] = False
    screens: ClassVar[bool] = True  # whether a table's rows with an outlier are left out
    seed: int
    standardize: bool
    components: int | None
    schedule: Schedule

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        """The components of complete rows of numbers, and any density that is trained with them."""
        raise NotImplementedError


class TrainingData:
    """The rows, split for validation, with their frame and their linear PCA.

    Attributes:
        distinct: The rows, with near-duplicates counted once.
        held: Marks the rows that are `held_out`.
        summary: Of the `training` rows. `whole` is of them all.
        rival: Linear PCA of the training rows, against which `held_out` judges a model.
        wide: Whether the table has no covariance here, and only its leading axes.

    Args:
        padded: The paper's recipe gives images this shape, and holds out no rows.
        warm_start: Both PCAs' axes then take the signs of its model's.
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
        held_out = 0 if padded else min(round(_HELD_OUT_SHARE * len(rows)), _MAX_HELD_OUT)
        self.distinct = int(np.sum(split.groups == np.arange(len(rows))))
        self.held = split.held_out(held_out)
        self.training, self.held_out = rows.subset(~self.held), rows.subset(self.held)
        self.wide = not padded and self.fitter.takes_wide and is_wide(rows.shape, len(rows))
        self.summary = ColumnStatistics(padded or rows.shape, wide=self.wide).add(self.training)
        self.whole = copy.deepcopy(self.summary).add(self.held_out)
        options = {"standardize": fitter.standardize, "per_pixel": not padded}
        self.scaler = Scaler.measure(self.whole, rows.shape, **options)
        found = any_linear_model(rows, self.whole, self.scaler, fitter.components)
        self.linear, self.eigenvalues = found
        if self.held.any():
            found = any_linear_model(self.training, self.summary, self.scaler, fitter.components)
        self.baseline, self.baseline_eigenvalues = found
        if warm_start:
            self.linear = warm_start.with_same_signs(self.linear)
            self.baseline = warm_start.with_same_signs(self.baseline)

    @property
    def covariance(self) -> np.ndarray:
        """Of the dequantised training rows, in the flow's units."""
        return self.scaler.covariance(self.summary.moments) + np.diag(self.scaler.noise_variance)

    def batch(self, positions: np.ndarray, rng: np.random.Generator) -> Weights:
        """Training rows in the flow's units, and noise that dequantises them."""
        clean = self.scaler.transform(self.training.take(positions)).astype("f4")
        return {"clean": clean, "noise": self.scaler.draw_noise(len(clean), rng)}

    def setting(self, described: int = 0) -> DataStatistics:
        variances = principal_axes(scaled(self.covariance, self.scaler.error_scale))[0]
        return DataStatistics(
            self.scaler.unit, self.scaler.error_scale, tail_sums(variances), described
        )

    def result(self, run: Run, outcome: Outcome) -> Fit:
        model, validated, kept_step, variances = outcome
        scaler, fitter = self.scaler, self.fitter
        few = self.held_out.sample(min(1000, 2**22 // scaler.features))
        sparse = np.geomspace(32, max(scaler.features, 32), 12).round().astype(int).tolist()
        ks = sorted(
            k for k in {*range(33), fitter.components or 0, *sparse} if k <= scaler.features
        )
        ks = ks if len(few) else []
        curve: Any = cache(lambda m: errors(m, few, ks).mean(axis=0).tolist() if ks else [])
        mean = self.whole.moments.mean.reshape(scaler.padded)[scaler.window].ravel()
        if variances is None:
            variances = self.eigenvalues if model.linear else model.spread**2
        counts = len(self.rows), fitter.schedule.steps, fitter.schedule.batch_size, kept_step
        moments = mean.tolist(), self.eigenvalues.tolist(), variances.tolist()
        record = FitSummary(
            run.identity, *counts, *moments, ks, curve(validated), curve(self.baseline)
        )
        facts = {}
        if len(self.held_out) and model.density and len(scaler.shape) == 3:
            facts["scores"] = np.sort(log_probs(validated, self.held_out, noisy=False))
        if len(self.held_out) and not model.linear:
            facts["slopes"] = slopes(model, self.rows, fitter.components)
        return Fit(replace(model, weights=model.weights | {"facts": facts}), self.linear, record)
