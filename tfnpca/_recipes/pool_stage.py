"""The density stage: fits the chosen pool, and scores each row with one that has not seen it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfnpca._layers.pool import Pool, student_constant
from tfnpca._layers.pool_conditional import Pooled
from tfnpca._model.explain import imputed
from tfnpca._model.model import Model
from tfnpca._model.scores import log_probs
from tfnpca._recipes.base import Problem
from tfnpca._recipes.pool_choice import Choice, Pick, choose
from tfnpca._recipes.pool_members import DOFS, Member, candidates
from tfnpca._recipes.pool_sieve import with_sieve
from tfnpca._recipes.pool_views import View, view
from tfnpca._recipes.ranks import FOLDS, MAX_RANKED, deal, ranked, ranked_on_axes
from tfnpca._rows import Rows, in_chunks
from tfnpca._specs import Weights

MIN_ROWS, _MAX_ROWS = 20, 60_000  # distinct ones
_SCORES = MAX_RANKED // FOLDS  # of rows that a pool has not seen: the most from one fold
_DRAWS, _FOLD_DRAWS = 16_384, 2048  # for each measure of how many samples pass a sieve


def with_pool(
    model: Model,
    problem: Problem,
    judged: Model | None = None,
    *,
    kernels: bool = True,
    sieve: bool = False,
) -> Model:
    """With `judged`, the model before it saw the held-out rows, the pool is one to score rows with.

    A table's is then smoothed, and the facts get the scores of held-out rows. With `sieve`,
    smoothed kernels on the columns get one. A row with gaps is still scored by the pool without it.
    """
    rng = np.random.default_rng([problem.plan.seed, 7])
    chosen = rng.permutation(len(problem.rows))[:_MAX_ROWS]
    rows, images = problem.rows.subset(chosen), len(problem.frame.shape) == 3
    first = np.unique(problem.groups[chosen], return_index=True)[1]
    seen = view(model, problem, rows, first, rng)
    fold = deal(problem.groups[chosen], rng)
    seed = int(rng.integers(2**31))
    kernels = kernels and len(set(fold[seen.whole])) == FOLDS and seen.whole.mean() > 0.5
    count, dims = len(rows) - np.bincount(fold).max(), seen.x.shape[1]
    tried = candidates(count, dims, images=images, kernels=kernels)
    smoothed = np.full(dims, judged is not None and not images)
    if seen.span == (0, 0):
        smoothed[problem.whole.indicators] = False
    choice = choose(seen, fold, tried, smoothed, seed, rng)
    sieved = smoothed & (sieve and seen.span == (0, 0) and choice.smoothing > 0)
    pooled = _fit(model, seen, choice, sieved, _DRAWS, seed)
    if judged is None:
        return pooled

    # The same choice, fitted again without the rows that it then scores.
    def without(held: np.ndarray, model: Model, seen: View) -> Model:
        return _fit(model, seen, choice, sieved, _FOLD_DRAWS, seed, ~held)

    def judge(x: np.ndarray, held: np.ndarray) -> np.ndarray:
        fit = without(held, model, seen._replace(x=x / seen.scale[0], scale=seen.scale[:dims]))
        score = partial(fit.density.log_prob, np, fit.weights["density"])
        return in_chunks(score, x[held], fit.density.width)

    facts, few = {}, len(rows) <= MAX_RANKED
    if seen.span == (0, 0):
        folds = [fold == i for i in np.unique(fold)[: FOLDS if few else 1]]
        scored = [rows.subset(held).sample(len(rows) if few else _SCORES) for held in folds]
        fits = (without(held, model, seen) for held in folds)
        scores, own = np.hstack(list(map(_scores, fits, scored)))
        in_turn = replace(rows, index=np.concatenate([part.index for part in scored]))
        facts = {"scores": scores} | ranked(model, in_turn, scores, own)
    elif (held := problem.held[chosen]).any():  # the coordinates have seen all but these rows
        if few and not images:
            facts = ranked_on_axes(problem.linear, rows, fold, dims, judge)
        seen = view(judged, problem, rows, first, rng) if model.linear else seen
        fit = without(held, judged if model.linear else model, seen)
        facts["scores"] = log_probs(fit, rows.subset(held), noisy=False)
    return replace(pooled, weights=pooled.weights | {"facts": facts})


def _scores(model: Model, rows: Rows) -> np.ndarray:
    """Of the rows as they were fitted, and with expected numbers for the draws in their gaps."""
    scores = log_probs(model, rows, noisy=False)
    if rows.gaps is None:
        return np.stack([scores, scores])
    numbers = True if rows.indicators is None else ~rows.indicators
    gappy = (np.where(part.missing() & numbers, np.nan, part.take()) for part in rows.parts())
    return np.stack([scores, np.concatenate([model.log_prob(imputed(model, x)) for x in gappy])])


def _fit(
    model: Model,
    seen: View,
    choice: Choice,
    sieved: np.ndarray,
    draws: int,
    seed: int,
    rows: Any = slice(None),
) -> Model:
    """The model with the chosen pool. One on the columns is its conditional too."""
    members = seen.members([pick.candidate for pick in choice.picks], seed, rows)
    extra = choice.extra(seen.x[rows])
    w = _weights(choice.picks, [member.widened(extra) for member in members])
    kernels, centres, dims = w["centres"].shape
    pool = Pool(*seen.span, dims, len(w["share"]), kernels, centres, DOFS, seen.tail_dof)
    w["scale"] = seen.scale
    if kernels and sieved.any():
        pool, w = with_sieve(pool, w, seen.blur, sieved, draws, seed)
    conditional = Pooled(pool) if seen.span == (0, 0) else None
    weights = model.weights | {"density": w}
    return replace(model, density=pool, conditional=conditional, weights=weights)


def _weights(picks: list[Pick], members: list[Member]) -> Weights:
    dims = members[0].means.shape[2]
    parts, centres = [], np.empty((0, 0, dims))
    for (candidate, dof, share), member in zip(picks, members, strict=True):
        member = member._replace(shares=member.shares * share)
        heights, dofs = member.log_heights + student_constant(dof, dims), 0 * member.shares + dof
        means = member.means[:, 0] if candidate.size else np.empty((0, dims))
        centres = centres if candidate.size else np.array([*centres, *member.means])
        parts.append((member.shares, heights, dofs, means, member.whiten))
    names = "share", "log_height", "dof", "means", "whiten"
    w = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    norms = np.square(centres @ w["whiten"][len(w["means"]) :]).sum(axis=2)
    return w | {"centres": centres, "norms": norms}
