"""The steps of one stage, with checkpoints between them."""

import tensorflow as tf

from tfnpca._core.errors import TrainingError
from tfnpca._core.specs import Weights
from tfnpca._training.monitor import Stopped
from tfnpca._training.objective import Objective
from tfnpca._training.optimizer import Schedule
from tfnpca._training.run import Run
from tfnpca._training.trainer import Trainer

_MAX_BAD_STEPS = 25
_MIN_XLA_STEPS = 100  # a shorter run ends before compiling would have paid off


class Stage:
    """What a recipe gives the loop.

    Attributes:
        start: The first `weights` and `state`.
        notes: Arrays and numbers that the stage must remember. Checkpoints hold them.
    """

    compiles = True  # whether XLA may be used
    name: str
    objective: Objective
    schedule: Schedule
    start: Weights
    notes: Weights

    def batch(self, step: int, trainer: Trainer) -> Weights:
        """The global batch for the step after `step` steps."""
        raise NotImplementedError

    def rate(self, step: int) -> float:
        """The learning rate for the step after `step` steps."""
        return self.schedule.rate(step)

    def review(self, step: int, trainer: Trainer) -> bool:
        """Called after `step` steps. True ends the stage early."""
        return False

    def finish(self, trainer: Trainer) -> Weights:
        """The weights to keep."""
        return trainer.read("weights")


def train(stage: Stage, run: Run) -> Weights:
    """Runs the stage, from its checkpoint if it has one.

    Raises:
        Stopped: The monitor asked for a stop, and the state has been saved.
    """
    schedule, monitor, checkpoints = stage.schedule, run.monitor, run.checkpoints
    saved = checkpoints.stages.get(stage.name, {}) if checkpoints else {}
    step, done = int(saved.get("step", 0)), bool(saved.get("done", not schedule.steps))
    stage.notes |= saved.get("notes", {})
    bad_steps = 0
    xla = stage.compiles and schedule.steps >= _MIN_XLA_STEPS
    strategy = run.strategy or tf.distribute.get_strategy()
    with Trainer.lent(stage.objective, schedule.adam, stage.start, strategy, xla) as trainer:
        trainer.write(saved.get("variables", {}))
        monitor.started(step, schedule.steps)
        while not done:
            batch = stage.batch(step, trainer)
            terms = trainer.step(step, batch, stage.rate(step), monitor.stop_requested)
            step, bad_steps = step + 1, 0 if terms.pop("finite") else bad_steps + 1
            stop, failed = terms.pop("stop") > 0, bad_steps >= min(_MAX_BAD_STEPS, schedule.steps)
            monitor.stepped(step, terms)
            done = (not failed and stage.review(step, trainer)) or step == schedule.steps
            if checkpoints and (stop or failed or done or checkpoints.due()):
                state = {"step": step, "done": done, "notes": stage.notes}
                checkpoints.save(stage.name, state | {"variables": trainer.read()})
            if failed:
                raise TrainingError(
                    f"The loss or its gradient was not finite for {bad_steps} steps in a row, "
                    f"up to step {step}. Those steps were skipped, so the weights are the last "
                    "good ones. Lower the learning rate, or look for extreme values in the data."
                )
            if stop:
                raise Stopped(step)
        monitor.finished()
        return stage.finish(trainer)
