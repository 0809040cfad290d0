"""The training loop. It takes a `Stage`, and knows no model."""

from abc import ABC, abstractmethod

import tensorflow as tf

from tfnpca._core.errors import TrainingError
from tfnpca._core.specs import Batch, Tree, Weights
from tfnpca._training.monitor import Stopped
from tfnpca._training.objective import Objective
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer, cached_trainer

_MAX_SKIPPED_STEPS = 25  # in a row; then the run has diverged, and not just met a bad batch
_MIN_XLA_STEPS = 100  # a shorter run ends before compiling would have paid off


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
        skipped = 0
        while not is_done:
            batch = stage.batch(step)
            rate = stage.learning_rate(step)
            result = trainer.step(step, batch, rate, run.monitor.stop_requested)
            step += 1
            run.monitor.on_step(step, result.terms)

            skipped = 0 if result.is_finite else skipped + 1
            has_diverged = skipped >= min(_MAX_SKIPPED_STEPS, schedule.steps)
            ends_early = not has_diverged and stage.after_step(step, trainer)
            is_done = ends_early or step == schedule.steps

            if is_done and not has_diverged and _ends_diverged(skipped, step):
                # It is not saved as done, or resuming would take it for a success.
                raise _divergence_error(skipped, step)

            is_last = is_done or has_diverged or result.stop_requested
            if run.checkpoints and (is_last or run.checkpoints.due()):
                run.checkpoints.save(stage.name, _snapshot(stage, trainer, step, is_done))
            if has_diverged:
                raise _divergence_error(skipped, step)
            if result.stop_requested:
                raise Stopped(step)
        run.monitor.on_finish()
        return stage.final_weights(trainer)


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
