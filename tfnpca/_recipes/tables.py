"""The default fit for a table. `Tables.fit` tells it, stage by stage."""

import math
from typing import ClassVar

from tfnpca._errors import warn_linear
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._fitting.run import Run
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.pool_stage import MIN_ROWS as MIN_POOL_ROWS
from tfnpca._recipes.pool_stage import with_pool
from tfnpca._recipes.request import Request
from tfnpca._recipes.screening import screened
from tfnpca._rows import Rows

_MIN_ROWS = 40  # distinct ones; fewer cannot tell a gain from noise


def table_plan(request: Request, rows: int) -> "Tables":
    steps = min(max(int(42 * math.sqrt(rows)), 500), 2500)
    values = request.schedule(steps=steps, batch_size=256, learning_rate=7e-3)
    adam = Adam(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)
    return Tables(*request.basics, Schedule(**values, warmup_steps=30, adam=adam))


class Tables(Plan):
    takes_wide: ClassVar[bool] = True

    def fit(self, rows: Rows, run: Run) -> Fit:
        # 1. Rows with a wild cell are named and left out, unless plain PCA was asked for.
        if self.schedule.steps and len(rows.shape) == 1:
            rows = screened(rows, run.columns)

        # 2. Some rows are held out, each with its twins. Linear PCA is the start, and the rival.
        problem = Problem(self, rows)
        outcome = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps:
            return problem.result(run, outcome)

        # 3. The components: lifting, trained to reconstruct, and kept if held-out rows prefer it.
        few = f"{problem.distinct} distinct rows are too few to tell a gain from noise"
        enough = problem.distinct >= _MIN_ROWS and len(problem.held_out) >= 2
        lifted = self.components_of(problem, run) if enough else few
        if isinstance(lifted, Outcome):
            outcome = lifted
        elif problem.frame.features > 1:
            warn_linear(lifted)

        # 4. The density: mixtures and kernels, chosen on held-out likelihood alone.
        if problem.distinct >= MIN_POOL_ROWS:
            pooled = with_pool(outcome.model, problem, outcome.judged, sieve=not run.gaps)
            outcome = outcome._replace(model=pooled)
        return problem.result(run, outcome)

    def components_of(self, problem: Problem, run: Run) -> Outcome | str:
        """The lifted model, or the reason why there is none."""
        from tfnpca._recipes.lifting_stage import lifted  # it needs TensorFlow

        return lifted(problem, run)
