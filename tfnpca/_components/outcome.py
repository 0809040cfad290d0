"""The last step of every fitter: measuring the model that training gave, and summing up the fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from tfnpca._components.base import MIN_ROWS, Fit
from tfnpca._components.loadings import slopes
from tfnpca._components.metrics import errors, log_probs
from tfnpca._components.settings import Identity
from tfnpca._components.summary import MEASUREMENTS, FitSummary
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import warn_linear
from tfnpca._core.rows import is_image
from tfnpca._core.specs import Weights
from tfnpca._layers.flow_model import FlowModel
from tfnpca._training.run import Run


@dataclass(frozen=True)
class CurveSettings:
    """How the summary's curve of validation error against k is measured. Each k costs a decoding.

    Attributes:
        rows: The most validation rows that the curve uses.
        values: The most values in those rows together, which limits them if they are wide.
        every_k_up_to: Each k up to this is measured.
        larger_ks: From there to the number of features, this many are, evenly on a log scale.
    """

    rows: int = 1000
    values: int = 2**22
    every_k_up_to: int = 32
    larger_ks: int = 12


CURVE = CurveSettings()


class Outcome(NamedTuple):
    """What training gave.

    Attributes:
        model: The final model, which has seen all the rows.
        validated: The model before it saw the validation rows, so that they can measure it fairly.
        kept_step: The step whose weights it has, or at which a table's autoencoder was rejected.
        variances: `[features]`, the components' variances, if they are not the squares of its
            `spread`.
    """

    model: FlowModel
    validated: FlowModel
    kept_step: int = 0
    variances: np.ndarray | None = None

    @classmethod
    def linear(cls, data: TrainingData) -> "Outcome":
        """Linear PCA with a Gaussian density, which is what no training gives."""
        return cls(model=data.linear, validated=data.baseline)

    def for_mixture(self) -> "Outcome":
        """The outcome without its model's density, so that the mixture takes that place."""
        weights = {name: tree for name, tree in self.model.weights.items() if name != "density"}
        return self._replace(model=replace(self.model, density=None, weights=weights))


def linear_fallback(data: TrainingData, reason: str, *, same_density: bool = False) -> Outcome:
    """Linear PCA, with a warning that gives the reason. A single column could have had no other."""
    if data.scaler.shape != (1,):
        warn_linear(reason, same_density=same_density)
    return Outcome.linear(data)


def table_fallback(data: TrainingData, reason: str) -> Outcome:
    """`linear_fallback` where the density is the mixture, whatever the components are."""
    return linear_fallback(data, reason, same_density=True)


def untrained(data: TrainingData, run: Run) -> Outcome:
    """Linear PCA, for rows that are too few to train on.

    It warns, unless 0 steps were asked for.
    """
    if run.identity.get("steps") == 0:
        return Outcome.linear(data)
    rows = f"{len(data.rows):,} {'images' if is_image(data.scaler.shape) else 'rows'}"
    if not data.can_validate:
        return linear_fallback(data, f"of {rows}, too few are distinct to hold some out")
    needed = max(MIN_ROWS, data.scaler.features)
    return linear_fallback(data, f"{rows} are too few to train on, which takes {needed:,}")


def summarize(data: TrainingData, outcome: Outcome, run: Run) -> Fit:
    """Measures the outcome's model, and returns it with the summary of its fit."""
    summary = _summary(data, outcome, cast(Identity, run.identity))
    weights = outcome.model.weights | {MEASUREMENTS: _measurements(data, outcome)}
    return Fit(replace(outcome.model, weights=weights), data.linear, summary)


def _summary(data: TrainingData, outcome: Outcome, identity: Identity) -> FitSummary:
    scaler = data.scaler
    mean = data.statistics.moments.mean.reshape(scaler.padded)[scaler.window]
    ks = _curve_ks(data)
    linear_errors = _error_curve(data.baseline, data, ks)
    is_baseline = outcome.validated is data.baseline
    return FitSummary(
        identity=identity,
        rows=len(data.rows),
        steps=data.fitter.schedule.steps,
        batch_size=data.fitter.schedule.batch_size,
        kept_step=outcome.kept_step,
        mean=mean.ravel().tolist(),
        eigenvalues=data.eigenvalues.tolist(),
        variances=_component_variances(data, outcome).tolist(),
        ks=ks,
        errors=linear_errors if is_baseline else _error_curve(outcome.validated, data, ks),
        linear_errors=linear_errors,
    )


def _component_variances(data: TrainingData, outcome: Outcome) -> np.ndarray:
    if outcome.variances is not None:
        return outcome.variances
    return data.eigenvalues if outcome.model.linear else outcome.model.spread**2


def _curve_ks(data: TrainingData) -> list[int]:
    """The numbers of components at which the error is measured. The user's own is among them."""
    if not len(data.validation):
        return []
    features = data.scaler.features
    larger = np.geomspace(CURVE.every_k_up_to, max(features, CURVE.every_k_up_to), CURVE.larger_ks)
    ks = set(range(CURVE.every_k_up_to + 1))
    ks.update(larger.round().astype(int).tolist())
    ks.add(data.fitter.components or 0)
    return sorted(k for k in ks if k <= features)


def _error_curve(model: FlowModel, data: TrainingData, ks: list[int]) -> list[float]:
    """The mean squared validation error at each k."""
    if not ks:
        return []
    rows = data.validation.sample(min(CURVE.rows, CURVE.values // data.scaler.features))
    return list(errors(model, rows, ks).mean(axis=0).tolist())


def _measurements(data: TrainingData, outcome: Outcome) -> Weights:
    """An image flow's validation `scores`, for its p-values, and the loadings' `slopes`."""
    measurements: Weights = {}
    if not len(data.validation):
        return measurements
    if is_image(data.scaler.shape) and outcome.model.density:
        scores = log_probs(outcome.validated, data.validation, noisy=False)
        measurements["scores"] = np.sort(scores)
    if not outcome.model.linear:
        measurements["slopes"] = slopes(outcome.model, data.rows, data.fitter.components)
    return measurements
