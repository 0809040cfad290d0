"""A table's density stage: held-out likelihood alone picks a pool from many candidates."""

from dataclasses import replace

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._layers.pool import Pool, log_student, student_constant
from tfnpca._model.model import Model
from tfnpca._recipes.base import Problem
from tfnpca._recipes.pool_members import DOFS, Candidate, candidates, fitted
from tfnpca._specs import Weights

_MAX_DIMS = 100
_PICKS, _FOLDS, _MAX_JUDGES = 12, 5, 600
_BROAD = Candidate(1, 0, 2)


def _grain(column: np.ndarray) -> float:
    """How widely to blur a column of unit spread, so that its repeated values make no spikes."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2:
        return 0.0
    pairs = counts * (counts - 1.0) / len(column) / (len(column) - 1)
    ties, gaps = pairs.sum(), np.diff(values)  # the chance that two rows agree
    gaps = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    return float(max(ties, min(pairs @ gaps / ties, 3) if ties > 0.02 else 0))


def with_pool(model: Model, problem: Problem) -> Model:
    """The model with a density that does not depend on its flow.

    A narrow table's pool is on its columns. A wide one's is on its leading principal coordinates.
    """
    frame, rng = problem.frame, np.random.default_rng([problem.plan.seed, 7])
    n, width = frame.features, frame.noise / frame.unit
    chosen = rng.permutation(len(problem.rows))[: np.clip(5_000_000 // n, 2500, 60_000)]
    x = frame.to_units(problem.rows.take(chosen))
    _, first, groups = np.unique(problem.groups[chosen], return_index=True, return_inverse=True)
    # Each column of `blur` is one source of uniform noise.
    if n <= _MAX_DIMS:
        span, scale, tail_dof = (0, 0), np.ones(n), DOFS[-1]
        grain = np.array([_grain(column) for column in x[np.sort(first)[:5000]].T])
        values, axes = np.linalg.eigh(x.T @ x / len(x))
        free = axes * (values > 1e-7) @ axes.T  # exact linear constraints stay exact
        blur = np.hstack([np.diag(width), free * np.sqrt(np.maximum(grain**2 - width**2, 0))])
    else:
        span, dims = (
            (len(model.layers) - 2, len(model.layers)),
            min(_MAX_DIMS, len(first) // 10 + 1),
        )
        scale, tail_dof = _tail(problem, dims, rng)
        read = (
            frame.gain[:, None] * model.weights[str(span[1] - 1)]["rotation"][:, :dims] / scale[0]
        )
        x, blur = x @ read, read.T * width
    weights = _pool(x, blur, rng.permutation(len(first))[groups] % _FOLDS, rng) | {"scale": scale}
    parts, centres = len(weights["share"]), len(weights["centres"])
    pool = Pool(*span, x.shape[1], parts, parts - len(weights["means"]), centres, DOFS, tail_dof)
    return replace(model, density=pool, weights=model.weights | {"density": weights})


def _tail(problem: Problem, dims: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Each principal coordinate's scale, and the tail's degrees of freedom.

    The rows that gave the axes lie too close to the last of them, so held-out rows tell the scale.
    """
    rows = problem.held_out if len(problem.held_out) else problem.rows.sample(2000)
    z = problem.rival.encode(problem.frame.dequantised(rows.take().astype(float), rng))
    scale = np.sqrt(isotonic_regression(np.square(z).mean(axis=0), increasing=False))
    squared, rest = np.square(z / scale)[:, dims:].sum(axis=1), z.shape[1] - dims
    dof = max(
        DOFS, key=lambda d: log_student(np, squared, d, rest).mean() + student_constant(d, rest)
    )
    return np.r_[np.full(dims, np.sqrt(np.mean(scale[:dims] ** 2))), scale[dims:]], dof


def _pool(x: np.ndarray, blur: np.ndarray, fold: np.ndarray, rng: np.random.Generator) -> Weights:
    """Scores every candidate on held-out folds, picks greedily, and refits the picks on all rows."""
    dims, noise, seed = x.shape[1], blur @ blur.T / 12, int(rng.integers(2**31))
    tried, scores = candidates(len(x) - np.bincount(fold).max(), dims), []
    for held in (fold == i for i in range(min(_FOLDS, -(-1000 // len(x))))):
        judges = x[held][:_MAX_JUDGES]
        judges = judges + (rng.random((len(judges), blur.shape[1])) - 0.5) @ blur.T
        scores.append(
            np.vstack([m.log_probs(judges) for m in fitted(x[~held], noise, tried, seed)])
        )
    likely = np.hstack(scores)
    likely = np.exp(np.maximum(likely - likely.max(axis=0), -600))
    # A broad member with heavy tails is always there, for rows unlike any that were held out.
    picks = np.zeros((len(tried), len(DOFS)))
    picks[tried.index(_BROAD), 0] = _PICKS / likely.shape[1] / 4
    for _ in range(_PICKS):
        picks.flat[np.log(picks.ravel() @ likely + likely).sum(axis=1).argmax()] += 1

    chosen, parts, centres = np.argwhere(picks), [], x[:0]
    members = fitted(x, noise, [tried[i] for i, _ in chosen], seed)
    for (i, j), member in zip(chosen, members, strict=True):
        member = member._replace(shares=member.shares * picks[i, j] / picks.sum())
        heights, dofs = (
            member.log_heights + student_constant(DOFS[j], dims),
            0 * member.shares + DOFS[j],
        )
        centres, means = (centres, member.means) if tried[i].size else (member.means.copy(), x[:0])
        parts.append(
            (member.shares, heights, dofs, means, member.whiten, np.linalg.inv(member.whiten))
        )
    names = "share", "log_height", "dof", "means", "whiten", "colour"
    arrays = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(names, arrays, strict=True)) | {"centres": centres}
