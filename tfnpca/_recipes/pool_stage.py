"""The density stage: held-out likelihood alone picks a pool from many candidates."""

from dataclasses import replace

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._layers.pool import Pool, log_student, student_constant
from tfnpca._model.model import Model
from tfnpca._recipes.base import Problem
from tfnpca._recipes.pool_members import DOFS, Candidate, candidates, fitted
from tfnpca._specs import Weights

_MAX_DIMS, _MAX_IMAGE_DIMS, _MAX_ROWS = 100, 64, 60_000
_PICKS, _FOLDS, _MAX_JUDGES = 12, 5, 600
_BROAD = (1, 0, 2)  # the first fields of a candidate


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
    """A narrow table's pool is on its columns, and a wide one's on its principal coordinates.

    Neither depends on the flow, which would only distort them. That of images is on the components.
    """
    frame, rng = problem.frame, np.random.default_rng([problem.plan.seed, 7])
    last, width = len(model.layers), frame.noise / frame.unit
    chosen = rng.permutation(len(problem.rows))[:_MAX_ROWS]
    rows = problem.rows.subset(chosen)
    _, first, groups = np.unique(problem.groups[chosen], return_index=True, return_inverse=True)
    images, dims = len(frame.shape) == 3, min(frame.features, len(first) // 10 + 1)
    # Each column of `blur` is one source of uniform noise.
    if images:
        span, dims = (0, last), min(dims, _MAX_IMAGE_DIMS)
        scale, tail_dof = _tail(model, problem, dims, rng)
        noisy = (frame.dequantised(chunk.astype("f4"), rng) for chunk in rows.chunks())
        x = np.concatenate([model.encode(chunk)[:, :dims] / scale[0] for chunk in noisy])
        blur = 1e-4 * np.eye(dims)
    elif frame.features > _MAX_DIMS:
        span, dims = (last - 2, last), min(dims, _MAX_DIMS)
        scale, tail_dof = _tail(problem.rival, problem, dims, rng)
        read = frame.gain[:, None] * model.weights[str(last - 1)]["rotation"][:, :dims] / scale[0]
        x = np.concatenate([frame.to_units(chunk) @ read for chunk in rows.chunks()])
        blur = read.T * width
    else:
        span, scale, tail_dof, x = (
            (0, 0),
            np.ones(len(width)),
            DOFS[-1],
            frame.to_units(rows.take()),
        )
        grain = np.array([_grain(column) for column in x[np.sort(first)[:5000]].T])
        values, axes = np.linalg.eigh(x.T @ x / len(x))
        free = axes * (values > 1e-7) @ axes.T  # exact linear constraints stay exact
        blur = np.hstack([np.diag(width), free * np.sqrt(np.maximum(grain**2 - width**2, 0))])
    fold = rng.permutation(len(first))[groups] % _FOLDS
    tried = candidates(len(x) - np.bincount(fold).max(), x.shape[1], images=images)
    weights = _pool(x, blur, fold, tried, rng) | {"scale": scale}
    parts, centres = len(weights["share"]), len(weights["centres"])
    pool = Pool(*span, x.shape[1], parts, parts - len(weights["means"]), centres, DOFS, tail_dof)
    return replace(model, density=pool, weights=model.weights | {"density": weights})


def _tail(
    model: Model, problem: Problem, dims: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The scale of each of the model's components, and the tail's degrees of freedom.

    The rows that gave the axes lie too close to the last of them, so held-out rows tell the scale.
    """
    rows = problem.held_out if len(problem.held_out) else problem.rows.sample(2000)
    z = model.encode(problem.frame.dequantised(rows.take().astype(float), rng))
    scale = np.sqrt(isotonic_regression(np.square(z).mean(axis=0), increasing=False))
    squared, rest = np.square(z / scale)[:, dims:].sum(axis=1), z.shape[1] - dims
    dof = max(
        DOFS, key=lambda d: log_student(np, squared, d, rest).mean() + student_constant(d, rest)
    )
    return np.r_[np.full(dims, np.sqrt(np.mean(scale[:dims] ** 2))), scale[dims:]], dof


def _pool(
    x: np.ndarray,
    blur: np.ndarray,
    fold: np.ndarray,
    tried: list[Candidate],
    rng: np.random.Generator,
) -> Weights:
    """Scores each candidate on held-out folds, picks greedily, and refits those on all rows."""
    dims, noise, seed = x.shape[1], blur @ blur.T / 12, int(rng.integers(2**31))
    scores = []
    for held in (fold == i for i in range(min(_FOLDS, -(-1000 // len(x))))):
        judges = x[held][:_MAX_JUDGES]
        judges = judges + (rng.random((len(judges), blur.shape[1])) - 0.5) @ blur.T
        scores.append(
            np.vstack([m.log_probs(judges) for m in fitted(x[~held], noise, tried, seed)])
        )
    allowed = [[dof >= candidate.least_dof] for candidate in tried for dof in DOFS]
    likely = np.hstack(scores)
    likely = np.exp(np.maximum(likely - likely.max(axis=0), -600))
    # A broad member with heavy tails is always there, for rows unlike any that were held out.
    picks = np.zeros((len(tried), len(DOFS)))
    picks[[candidate[:3] for candidate in tried].index(_BROAD), 0] = _PICKS / likely.shape[1] / 4
    for _ in range(_PICKS):
        picks.flat[np.log(picks.ravel() @ likely + likely * allowed).sum(axis=1).argmax()] += 1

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
