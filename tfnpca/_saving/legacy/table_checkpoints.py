"""A table's or a map's checkpoint of format 3. Today's stage goes on training its couplings."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._components.tables.autoencoder import CoordinateAutoencoder
from tfnpca._components.tables.fitter import TableFitter
from tfnpca._components.training_data import TrainingData
from tfnpca._core.specs import Weights, from_json, to_json
from tfnpca._core.statistics import scaled
from tfnpca._saving.legacy.affine_couplings import AffineCouplings, AffineStep, Embedding
from tfnpca._training.objective import single_layer_weights
from tfnpca._training.run import Run

_STAGE = "format_3"
_FEWEST_STEPS = 100  # so that the running average of the weights, which is validated, can settle
_RATE = 0.1  # of the fitter's learning rate: the weights are trained, but not for today's losses
_UNNAMED_CODE = 8


class OldTableFitter(TableFitter, tag="format_3_tables"):
    def first_autoencoder(self, data: TrainingData, run: Run) -> CoordinateAutoencoder:
        assert run.checkpoints
        weights = run.checkpoints.stages[_STAGE]
        steps = tuple(_step(weights[str(i)], i) for i in range(len(weights.keys() - {"turn"})))
        code_size = steps[0].cut
        width = steps[0].end
        layer = Embedding(steps, width - code_size) if "turn" in weights else AffineCouplings(steps)

        # The axes were the training rows'. Beyond the named ones, all the rows put them in order.
        axes = data.baseline.axes(data.baseline.principal_axis_count)
        variances = data.baseline_eigenvalues[: axes.shape[1]]
        if not data.wide:
            scaler = data.scaler
            covariance = scaled(scaler.covariance(data.statistics.moments), scaler.error_scale)
            variances = np.sum(covariance @ axes * axes, axis=0)
        named = self.components or _UNNAMED_CODE
        later = named + np.argsort(-variances[named:], kind="stable")
        order = np.r_[:named, later][:width]
        unit = float(np.sqrt(variances[order].mean()))
        return CoordinateAutoencoder(layer, weights, code_size, axes[:, order], unit)


def _step(weights: Weights, place: int) -> AffineStep:
    """Updates and predictions take turns."""
    is_update = place % 2 == 0
    inputs = len(weights["into"])
    outputs = len(weights["out"])
    hidden = tuple(weights[f"kernel{i}"].shape[1] for i in range(len(weights) - 3))
    return AffineStep(is_update, outputs if is_update else inputs, inputs + outputs, hidden)


def from_format_3(fitter: dict[str, Any], stages: Weights) -> tuple[dict[str, Any], Weights]:
    """The fitter for the steps that were left, and the weights of the stage that ran last."""
    stage = list(stages.values())[-1]
    schedule = from_json(fitter["schedule"])
    schedule = replace(
        schedule,
        steps=max(schedule.steps - int(stage["step"]), _FEWEST_STEPS),
        batch_size=max(schedule.batch_size, 16),
        learning_rate=_RATE * schedule.learning_rate,
    )
    basics = fitter["seed"], fitter["standardize"], fitter["components"]
    upgraded = OldTableFitter(*basics, schedule, fitter.get("neighbors"))
    return to_json(upgraded), {_STAGE: single_layer_weights(stage["variables"]["weights"])}
