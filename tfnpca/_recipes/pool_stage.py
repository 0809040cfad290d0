"""The density stage: held-out likelihood alone picks a pool from many candidates."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfnpca._layers.pool import Pool, student_constant
from tfnpca._layers.pool_conditional import Pooled
from tfnpca._model.explain import row_keys
from tfnpca._model.model import Model
from tfnpca._model.scores import log_probs
from tfnpca._recipes.base import Problem
from tfnpca._recipes.pool_members import DOFS, Candidate, candidates
from tfnpca._recipes.pool_views import View, view

MIN_ROWS, _MAX_ROWS = 20, 60_000  # distinct ones
_PICKS, _FOLDS, _MAX_JUDGES = 12, 5, 600
_MAX_KERNELS = 2  # kernel densities in a pool; each holds the rows again, and is slow to score
_SCORES = 3000  # for p-values, of rows that a pool has not seen: the most from one fold
_BROAD = (1, 0, 2)  # the first fields of a candidate

Picks = list[tuple[Candidate, float, float]]  # each with its degrees of freedom and its share


def with_pool(
    model: Model, problem: Problem, judged: Model | None = None, *, kernels: bool = True
) -> Model:
    """With `judged`, the model before it saw the held-out rows, its facts get their scores."""
    rng = np.random.default_rng([problem.plan.seed, 7])
    chosen = rng.permutation(len(problem.rows))[:_MAX_ROWS]
    rows, images = problem.rows.subset(chosen), len(problem.frame.shape) == 3
    _, first, groups = np.unique(problem.groups[chosen], return_index=True, return_inverse=True)
    seen = view(model, problem, rows, first, rng)
    fold = rng.permutation(len(first))[groups] % _FOLDS
    seed = int(rng.integers(2**31))
    kernels = kernels and len(set(fold[seen.whole])) == _FOLDS and seen.whole.mean() > 0.5
    count, dims = len(rows) - np.bincount(fold).max(), seen.x.shape[1]
    picks = _pick(seen, fold, candidates(count, dims, images=images, kernels=kernels), seed, rng)
    pooled = _fit(model, seen, picks, seed)
    if judged is None:
        return pooled

    # The same picks, fitted again without the rows that they then score.
    folds = [fold == i for i in range(_FOLDS if len(rows) <= _SCORES * _FOLDS else 1)]
    if seen.span != (0, 0):  # the coordinates have seen all but the held-out rows
        folds = [problem.held[chosen]]
        seen = view(judged, problem, rows, first, rng) if model.linear else seen
    unseen = judged if model.linear else model
    found = []
    for held in filter(np.any, folds):
        scored = rows.subset(held).sample(_SCORES)
        scores = log_probs(_fit(unseen, seen, picks, seed, ~held), scored, noisy=False)
        found.append([scores, np.concatenate([row_keys(model, x) for x in scored.chunks()])])
    facts = {"facts": dict(zip(("scores", "keys"), np.hstack(found), strict=True))} if found else {}
    return replace(pooled, weights=pooled.weights | facts)


def _pick(
    seen: View, fold: np.ndarray, tried: list[Candidate], seed: int, rng: np.random.Generator
) -> Picks:
    """Scores each candidate on held-out folds, and picks greedily."""
    x, blur, scores = seen.x, seen.blur, []
    for held in (fold == i for i in range(min(_FOLDS, -(-1000 // len(x))))):
        judges = x[held][:_MAX_JUDGES]
        judges = judges + (rng.random((len(judges), blur.shape[1])) - 0.5) @ blur.T
        members = seen.members(tried, seed, ~held)
        scores.append(np.vstack([member.log_probs(judges) for member in members]))
    allowed = np.array([dof >= candidate.least_dof for candidate in tried for dof in DOFS])
    kernel = np.repeat([not candidate.size for candidate in tried], len(DOFS))
    likely = np.hstack(scores)
    likely = np.exp(np.maximum(likely - likely.max(axis=0), -600))
    # A broad member with heavy tails is always there, for rows unlike any that were held out.
    picks = np.zeros((len(tried), len(DOFS)))
    picks[[candidate[:3] for candidate in tried].index(_BROAD), 0] = _PICKS / likely.shape[1] / 4
    for _ in range(_PICKS):
        now = picks.ravel()
        if np.count_nonzero(now[kernel]) == _MAX_KERNELS:
            allowed &= ~kernel | (now > 0)
        now[np.log(now @ likely + likely * allowed[:, None]).sum(axis=1).argmax()] += 1
    return [(tried[i], DOFS[j], picks[i, j] / picks.sum()) for i, j in np.argwhere(picks)]


def _fit(model: Model, seen: View, picks: Picks, seed: int, rows: Any = slice(None)) -> Model:
    """The model with the pool of these picks. One on the columns is its conditional too."""
    x, dims = seen.x, seen.x.shape[1]
    members = seen.members([pick[0] for pick in picks], seed, rows)
    parts, centres = [], np.empty((0, 0, dims))
    for (candidate, dof, share), member in zip(picks, members, strict=True):
        member = member._replace(shares=member.shares * share)
        heights, dofs = member.log_heights + student_constant(dof, dims), 0 * member.shares + dof
        means = member.means[:, 0] if candidate.size else x[:0]
        centres = centres if candidate.size else np.array([*centres, *member.means])
        colour = np.linalg.inv(member.whiten)
        parts.append((member.shares, heights, dofs, means, member.whiten, colour))
    names = "share", "log_height", "dof", "means", "whiten", "colour"
    w = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    w |= {"centres": centres, "scale": seen.scale}
    w["norms"] = np.square(centres @ w["whiten"][len(w["means"]) :]).sum(axis=2)
    count = len(w["share"])
    pool = Pool(*seen.span, dims, count, *centres.shape[:2], DOFS, seen.tail_dof)
    conditional = Pooled(pool) if seen.span == (0, 0) else None
    weights = model.weights | {"density": w}
    return replace(model, density=pool, conditional=conditional, weights=weights)
