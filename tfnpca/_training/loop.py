"""The training loop. It takes a `Stage`, and knows no model."""

from abc import ABC, abstractmethod
from enum import Enum, auto

import tensorflow as tf

from tfnpca._core.errors import TrainingError
from tfnpca._core.specs import Batch, Tree, Weights
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Stopped
from tfnpca._training.objective import Objective
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer, cached_trainer

_MAX_SKIPPED_STEPS = 25  # in a row; then the run has diverged, and not just met a bad batch
_MIN_XLA_STEPS = 100  # a shorter run ends before compiling would have paid off


class _Status(Enum):
    """Where a stage stands after a step."""

    RUNNING = auto()
    DONE = auto()
    DIVERGED = auto()
    STOPPED = auto()  # at the monitor's request


class Stage(ABC):
    """One thing to train: its loss, its first weights and its batches.

    A subclass sets the attributes and gives `batch`. It may override the other methods to
    validate, to stop early, or to keep other weights than the last.

    Attributes:
        name: Its key in a checkpoint, which holds all the stages of a fit.
        objective: The flow and the loss terms.
        schedule: The number of steps, the learning rate and the optimizer.
        initial_variables: The first "weights" of the objective, and its first "state".
        progress: A tree of whatever the stage must remember between steps, such as its best
            weights. Checkpoints hold it, and a resumed run gets it back.
        compiles: Whether XLA may be used.
    """

    name: str
    objective: Objective
    schedule: Schedule
    initial_variables: Tree
    progress: Tree
    compiles = True

    @abstractmethod
    def batch(self, step: int) -> Batch:
        """The batch that follows `step` steps, for all the replicas.

        It may depend only on `step` and on `progress`, so that a run resumes exactly.
        """

    def learning_rate(self, step: int) -> float:
        """The learning rate that follows `step` steps."""
        return self.schedule.rate(step)

    def after_step(self, step: int, trainer: Trainer) -> bool:
        """Called when `step` steps are done. Returns whether to end the stage early."""
        return False

    def final_weights(self, trainer: Trainer) -> Weights:
        """The weights that `train` returns."""
        return trainer.read("weights")


def train(stage: Stage, run: Run) -> Weights:
    """Trains the stage, from its checkpoint if it has one, and returns its final weights.

    A step whose loss or gradient is not finite is skipped.

    Raises:
        Stopped: The monitor asked for a stop. The checkpoint has been saved.
        TrainingError: Too many steps in a row were skipped, or the stage ended on such a run.
    """
    schedule = stage.schedule
    strategy = run.strategy or tf.distribute.get_strategy()
    xla = stage.compiles and schedule.steps >= _MIN_XLA_STEPS
    with cached_trainer(
        stage.objective, schedule.optimizer, stage.initial_variables, strategy, xla
    ) as trainer:
        step, is_done = _restore(stage, trainer, run)
        run.monitor.on_start(step, schedule.steps)
        status = _Status.DONE if is_done else _Status.RUNNING
        skipped = 0  # steps in a row
        while status is _Status.RUNNING:
            batch = stage.batch(step)
            rate = stage.learning_rate(step)
            result = trainer.step(step, batch, rate, run.monitor.stop_requested)
            step += 1
            run.monitor.on_step(step, result.terms)
            skipped = 0 if result.is_finite else skipped + 1

            # `after_step` may validate and keep the weights, which a stuck stage must not.
            ends_early = not _is_stuck(stage, skipped) and stage.after_step(step, trainer)
            is_last = ends_early or step == schedule.steps
            status = _status(stage, step, skipped, is_last, result.stop_requested)
            if run.checkpoints and _should_save(run.checkpoints, status, is_last):
                run.checkpoints.save(stage.name, _snapshot(stage, trainer, step, is_last))

        if status is _Status.DIVERGED:
            raise _divergence_error(skipped, step)
        if status is _Status.STOPPED:
            raise Stopped(step)
        run.monitor.on_finish()
        return stage.final_weights(trainer)


def _status(stage: Stage, step: int, skipped: int, is_last: bool, stop_requested: bool) -> _Status:
    """Where the stage stands after `step` steps, of which the latest `skipped` were skipped."""
    if _is_stuck(stage, skipped) or (is_last and _ends_diverged(skipped, step)):
        return _Status.DIVERGED
    if stop_requested:
        return _Status.STOPPED
    return _Status.DONE if is_last else _Status.RUNNING


def _should_save(checkpoints: Checkpoints, status: _Status, is_last: bool) -> bool:
    if status is _Status.RUNNING:
        return checkpoints.due()
    # A last step is saved as done. If it diverged, resuming would take that for a success.
    return not (status is _Status.DIVERGED and is_last)


def _is_stuck(stage: Stage, skipped: int) -> bool:
    """Whether so many steps in a row were skipped that it is no use going on."""
    return skipped >= min(_MAX_SKIPPED_STEPS, stage.schedule.steps)


def _ends_diverged(skipped: int, step: int) -> bool:
    """Whether a stage that ends at `step`, with its last `skipped` steps skipped, has diverged.

    A single bad batch may happen to be the last. That counts only if it was half of the stage.
    """
    return skipped > 1 or 2 * skipped >= step


def _snapshot(stage: Stage, trainer: Trainer, step: int, is_done: bool) -> Tree:
    """What a checkpoint holds of one stage."""
    return {"step": step, "done": is_done, "notes": stage.progress, "variables": trainer.read()}


def _restore(stage: Stage, trainer: Trainer, run: Run) -> tuple[int, bool]:
    """Loads any snapshot of the stage. Returns the steps taken, and whether the stage is done."""
    snapshot = run.checkpoints.stages.get(stage.name) if run.checkpoints else None
    if not snapshot:
        return 0, stage.schedule.steps == 0
    stage.progress |= snapshot.get("notes", {})
    trainer.write(snapshot.get("variables", {}))
    return int(snapshot["step"]), bool(snapshot["done"])


def _divergence_error(skipped: int, step: int) -> TrainingError:
    return TrainingError(
        f"The loss or its gradient was not finite for {skipped} steps in a row, up to step {step}. "
        "Those steps were skipped, so the weights are the last good ones. Lower the learning "
        "rate, or look for extreme values in the data."
    )
