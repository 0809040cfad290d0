"""From rows to a calibrated model. The commands and the estimator all come through `fit`."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.continuous import Continuous
from tfnpca._config import Config, padded_shape
from tfnpca._errors import TrainingError
from tfnpca._fitting.batches import largest_truncation
from tfnpca._fitting.checkpoint import Checkpoints, Progress, identify
from tfnpca._fitting.monitor import Monitor, Stopped
from tfnpca._fitting.record import Record
from tfnpca._fitting.scores import Scores, bits_per_dimension, doubling, score
from tfnpca._fitting.selection import gain
from tfnpca._fitting.solver_check import refine_solver
from tfnpca._fitting.start import linear_model
from tfnpca._fitting.trainer import Trainer, assign, values_of
from tfnpca._frame import Frame, Summary
from tfnpca._model import Model
from tfnpca._rows import Rows

_VALIDATION_SHARE = 0.15
_MAX_VALIDATION_ROWS = 2000
_VALIDATIONS = 8
_MAX_BAD_STEPS = 25


@dataclass(frozen=True)
class Fit:
    """The model, linear PCA on the same rows, and the record."""

    model: Model
    linear: Model
    record: Record


class _Run:
    """The steps of one fit, with validation and checkpoints between them."""

    def __init__(
        self, trainer: Trainer, rows: Rows, held_out: Rows, linear: Model, monitor: Monitor
    ) -> None:
        self.trainer, self.progress = trainer, Progress()
        self._held_out, self._monitor = held_out, monitor
        self._features = linear.frame.features
        self._few = rows.sample(max(10_000, 10 * self._features))
        self._linear: Scores | None = None
        if trainer.config.starts_as_pca:
            ks = doubling(largest_truncation(trainer.config, self._features))
            self._linear = score(linear, held_out, ks)
            if len(self._few) < len(rows):
                # A covariance from N rows costs about n²/4N nats, and a checkpoint has only these.
                summary = Summary(rows.shape).add(self._few)
                like = score(linear_model(summary, linear.frame, trainer.config)[0], held_out, [1])
                self._linear = replace(like, ks=self._linear.ks, errors=self._linear.errors)

    def calibrate_briefly(self) -> Model:
        return self.trainer.calibrate(self._few)

    def _validate(self, linear: Scores) -> None:
        progress = self.progress
        scores = score(self.calibrate_briefly(), self._held_out, linear.ks)
        found = gain(scores, linear, self.trainer.config, self._features)
        if found > progress.best_gain:
            progress.best_step, progress.best_gain = progress.step, found
            progress.best_weights = values_of(self.trainer.model_weights)
        ratios = scores.errors.mean(axis=0) / np.maximum(linear.errors.mean(axis=0), 1e-300)
        if ratios.max() > 1:  # as on textures, where the shape terms cost more than the flow gains
            progress.shape_share *= self.trainer.config.shape_backoff
            self.trainer.objective.shape_share.assign(progress.shape_share)
        values = {f"error_over_pca_{k}": float(r) for k, r in zip(linear.ks, ratios, strict=True)}
        values["bits_per_dimension"] = bits_per_dimension(scores.log_prob, self._features)
        self._monitor.validated(progress.step, values)

    def train(self, checkpoints: Checkpoints | None) -> None:
        trainer, progress, steps = self.trainer, self.progress, self.trainer.config.steps
        validations = {-(-steps * (i + 1) // _VALIDATIONS) for i in range(_VALIDATIONS)}
        bad_steps = 0
        trainer.objective.shape_share.assign(progress.shape_share)
        self._monitor.started(progress.step, steps)
        for batch in trainer.batches(progress.step):
            terms = trainer.step(progress.step, batch, self._monitor.stop_requested)
            progress.step += 1
            bad_steps = 0 if terms.pop("finite") else bad_steps + 1
            stop, failed = terms.pop("stop") > 0, bad_steps >= min(_MAX_BAD_STEPS, steps)
            self._monitor.stepped(progress.step, terms)
            if self._linear is not None and progress.step in validations and not failed:
                self._validate(self._linear)
            if checkpoints and (stop or failed or progress.step == steps or checkpoints.due()):
                checkpoints.save(progress, values_of(trainer.variables))
            if failed:
                raise TrainingError(
                    f"The loss or its gradient was not finite for {bad_steps} steps in a row, "
                    f"up to step {progress.step}. Those steps were skipped, so the weights are "
                    "the last good ones. Lower the learning rate, or look for extreme values in "
                    "the data."
                )
            if stop:
                raise Stopped(progress.step)
        self._monitor.finished()


def _curve_ks(features: int, components: int | None) -> list[int]:
    """Every small k, then ever fewer."""
    sparse = np.geomspace(32, max(features, 32), 12).round().astype(int).tolist()
    return sorted(
        {*range(min(features, 32) + 1), components or 0, *(k for k in sparse if k <= features)}
    )


def fit(
    rows: Rows,
    config: Config,
    *,
    custom: tfp.bijectors.Bijector | None = None,
    strategy: tf.distribute.Strategy | None = None,
    monitor: Monitor | None = None,
    checkpoints: Checkpoints | None = None,
) -> Fit:
    """Trains and calibrates. In the default recipe the result is never worse than linear PCA.

    Raises:
        Stopped: The monitor asked for a stop, and the state has been saved.
    """
    count = min(round(_VALIDATION_SHARE * len(rows)), _MAX_VALIDATION_ROWS)
    training, held_out = rows.split(count * config.starts_as_pca, [config.seed, 6])
    summary = Summary(padded_shape(config, rows.shape)).add(training)
    whole = summary.copy().add(held_out)
    frame = Frame.measure(
        whole, rows.shape, standardize=config.standardize, per_pixel=config.starts_as_pca
    )
    identity = identify(rows, config)
    saved = checkpoints.restore(identity) if checkpoints else None
    linear, eigenvalues = linear_model(whole, frame, config)
    # Both are judged on rows that they have not seen, and only then refitted on all of them.
    rival = contender = linear_model(summary, frame, config)[0] if len(held_out) else linear
    kept_step, run = 0, None
    if not config.starts_as_pca or (config.steps and len(held_out) > 1):
        strategy = strategy or tf.distribute.get_strategy()
        trainer = Trainer(training, summary, frame, config, strategy, custom)
        run = _Run(trainer, training, held_out, rival, monitor or Monitor())
        if saved:
            run.progress = saved[0]
            assign(trainer.variables, saved[1])
        run.train(checkpoints)
        kept_step = run.progress.best_step if config.starts_as_pca else config.steps
        if not kept_step and config.starts_as_pca:
            run = None
        elif config.starts_as_pca:
            assign(trainer.model_weights, run.progress.best_weights)
            contender = run.calibrate_briefly()

    ks = _curve_ks(frame.features, config.components) if len(held_out) else []

    def curve(of: Model) -> list[float]:
        return score(of, held_out.sample(1000), ks).errors.mean(axis=0).tolist() if ks else []

    linear_errors = curve(rival)
    curves = linear_errors if contender is rival else curve(contender), linear_errors
    model = _finish(run.trainer, rows, frame) if run else linear
    mean = whole.moments.mean.reshape(frame.padded)[frame.window].ravel().tolist()
    record = Record(identity, len(rows), kept_step, mean, eigenvalues.tolist(), ks, *curves)
    return Fit(model, linear, record)


def _finish(trainer: Trainer, rows: Rows, frame: Frame) -> Model:
    if not isinstance(trainer.flow, Continuous):
        return trainer.calibrate(rows)
    steps = refine_solver(trainer.flow, frame.to_units(rows.sample(512).take()))
    if steps != trainer.config.solver_steps:
        trainer.retrace()
    return trainer.calibrate(rows, solver_steps=steps)
