"""A table's default components."""

import math
from typing import ClassVar

from tfnpca._errors import warn_linear
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._fitting.run import Run
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.request import Request
from tfnpca._rows import Rows
from tfnpca._splitting import Split

_MIN_ROWS = 40  # distinct ones; fewer cannot tell a gain from noise


def table_plan(request: Request, rows: int) -> "Tables":
    steps = min(max(int(42 * math.sqrt(rows)), 500), 2500)
    values = request.schedule(steps=steps, batch_size=256, learning_rate=7e-3)
    adam = Adam(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)
    return Tables(*request.basics, Schedule(**values, warmup_steps=30, adam=adam))


class Tables(Plan, tag="tables"):
    takes_wide: ClassVar[bool] = True

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        # Linear PCA is the start, and the baseline for the held-out rows.
        problem = Problem(self, rows, split)
        outcome = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps:
            return problem.result(run, outcome)

        # The components: lifting, trained to reconstruct, and kept if held-out rows prefer it.
        few = f"{problem.distinct} distinct rows are too few to tell a gain from noise"
        enough = problem.distinct >= _MIN_ROWS and len(problem.held_out) >= 2
        lifted = self.components_of(problem, run) if enough else few
        if isinstance(lifted, Outcome):
            outcome = lifted
        elif problem.frame.features > 1:
            warn_linear(lifted)
        return problem.result(run, outcome.for_mixture())

    def components_of(self, problem: Problem, run: Run) -> Outcome | str:
        """The lifted model, or the reason why there is none."""
        from tfnpca._recipes.lifting_stage import lifted  # it needs TensorFlow

        return lifted(problem, run)
