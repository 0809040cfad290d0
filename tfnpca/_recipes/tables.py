"""The default fit for a table. `Tables.fit` tells it, stage by stage."""

import math
from dataclasses import replace

from tfnpca._errors import warn_linear
from tfnpca._fitting.loop import Run, train
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.coordinates import Coordinates
from tfnpca._recipes.lifting_stage import LiftingStage
from tfnpca._recipes.pool_stage import with_pool
from tfnpca._recipes.request import Request
from tfnpca._recipes.screening import screened
from tfnpca._rows import Rows

_MIN_ROWS, _MIN_DENSITY_ROWS = 40, 20  # distinct ones; fewer cannot tell a gain from noise


def table_plan(request: Request, rows: int) -> "Tables":
    steps = min(max(int(42 * math.sqrt(rows)), 500), 2500)
    values = request.schedule(steps=steps, batch_size=256, learning_rate=7e-3)
    adam = Adam(clip_norm=1.0, weight_decay=0.05, average_decay=0.97)
    return Tables(*request.basics, Schedule(**values, warmup_steps=30, adam=adam))


class Tables(Plan):
    def fit(self, rows: Rows, run: Run) -> Fit:
        # 1. Rows with a wild cell are named and left out, unless plain PCA was asked for.
        if self.schedule.steps:
            rows = screened(rows, run.columns)

        # 2. Some rows are held out, each with its twins. Linear PCA is the start, and the rival.
        problem = Problem(self, rows)
        outcome = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps:
            return problem.result(run, outcome)

        # 3. The components: lifting, trained to reconstruct, and kept if held-out rows prefer it.
        lifted = _components(problem, run)
        if isinstance(lifted, Outcome):
            outcome = lifted
        elif problem.frame.features > 1:
            warn_linear(lifted)

        # 4. The density: mixtures and kernels, chosen on held-out likelihood alone.
        if problem.distinct >= _MIN_DENSITY_ROWS:
            outcome = outcome._replace(model=with_pool(outcome.model, problem))
        return problem.result(run, outcome)


def _components(problem: Problem, run: Run) -> Outcome | str:
    """The lifted model, or the reason why there is none."""
    if problem.distinct < _MIN_ROWS or len(problem.held_out) < 2:
        return f"{problem.distinct} distinct rows are too few to tell a gain from noise"
    space, reason = Coordinates.of(problem), "the rows lie on a line, which one component holds"
    while space.top:
        stage = LiftingStage(problem, space, run)
        weights = train(stage, run)
        if "judged" in stage.notes:
            (model, variances), judged = stage.model(weights), stage.model(stage.notes["judged"])[0]
            return Outcome(model, judged, problem.plan.schedule.steps, variances)
        reason = (
            f"on {len(problem.held_out):,} held-out rows, the nonlinear model had "
            f"{stage.notes['ratio']:.2f} of its error at k = {space.top}, which is no clear gain"
        )
        # A smaller k may gain. Lifting only the first k coordinates leaves PCA's error at k.
        space = replace(space, top=int(stage.notes["gaining"]), seen=space.top)
    return reason
