"""Fills the gaps of the rows to fit, so that every later stage sees whole rows.

Each gap gets a random draw given its row's other cells, and the model that gives the draws is
fitted again on them: stochastic EM. Expected values in their place would shrink the variances, and
make the density too sharp.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tfnpca._model.columns import Columns
from tfnpca._model.gaps import draw_gaps
from tfnpca._model.model import Model
from tfnpca._recipes.base import Plan, Problem
from tfnpca._recipes.linear import linear_pca
from tfnpca._recipes.pool_stage import MIN_ROWS, with_pool
from tfnpca._recipes.pool_views import MAX_DIMS
from tfnpca._recipes.screening import wild_cells
from tfnpca._rows import Rows, spool

_MAX_ROWS, _MAX_CELLS = 10_000, 2**23  # to learn from
_GAUSSIAN_ROUNDS, _WIDE_ROUNDS, _MIXTURE_ROUNDS = 8, 3, 2


def completed(rows: Rows, columns: Columns, plan: Plan) -> Rows:
    """The same rows of a new array, with `gaps` marked. The indicators are already expanded."""
    rng, n = np.random.default_rng([plan.seed, 8]), rows.shape[0]
    few = rows.sample(min(_MAX_ROWS, max(_MAX_CELLS // n, 200)))
    x = few.without(wild_cells(few)[:, 0] if plan.schedule.steps else []).take()
    missing = np.isnan(x)
    low, high = (
        extreme.reduce([extreme.reduce(part) for part in rows.chunks()])
        for extreme in (np.fmin, np.fmax)
    )
    means = np.ma.masked_array(x, missing).mean(axis=0).filled((low + high) / 2).clip(low, high)
    whole = Rows(np.where(missing, means, x), np.arange(len(x)), missing, rows.indicators)

    def drawn(model: Model, gappy: np.ndarray) -> np.ndarray:
        # Within what has been seen: no draw becomes an outlier, and a constant column stays one.
        filled = np.where(np.isnan(gappy), draw_gaps(model, gappy, rng).clip(low, high), gappy)
        return np.asarray(columns.expand(np, columns.contract(np, filled)))  # valid labels

    gaussian = partial(linear_pca, standardize=True)

    def mixtures(whole: Rows) -> Model:
        problem = Problem(plan, whole)
        if problem.distinct < MIN_ROWS:
            return gaussian(whole)
        return with_pool(problem.linear, problem, kernels=False)

    rounds: list[Callable[[Rows], Model]] = [gaussian] * _WIDE_ROUNDS
    if n <= MAX_DIMS:
        rounds = [gaussian] * _GAUSSIAN_ROUNDS
        rounds += [mixtures] * _MIXTURE_ROUNDS * bool(plan.schedule.steps)
    model = rounds[0](whole)
    for fit in rounds[1:]:
        model = fit(replace(whole, array=drawn(model, x)))
    everything = Rows.of(rows.array)
    filled = spool(drawn(model, part) for part in everything.chunks())
    return replace(rows, array=filled, gaps=spool(np.isnan(part) for part in everything.chunks()))
