"""The coordinates that a pool is fitted on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._layers.pool import log_student, student_constant
from tfnpca._model.model import Model
from tfnpca._recipes.base import Problem
from tfnpca._recipes.pool_members import DOFS, Candidate, Member, fitted
from tfnpca._rows import Rows

MAX_DIMS, _MAX_IMAGE_DIMS = 100, 64
EXACT = 1e-7  # a direction with less variance is a linear constraint, and is never blurred


class View(NamedTuple):
    """Rows as the model's `layers[slice(*span)]` give them, over `scale`.

    Attributes:
        x: Their leading coordinates. One Student-t of `tail_dof` covers the others.
        blur: Each column is one source of uniform noise in `x`.
        whole: Marks the rows without a gap. A kernel on another would hold its random draws.
    """

    span: tuple[int, int]
    scale: np.ndarray
    tail_dof: float
    x: np.ndarray
    blur: np.ndarray
    whole: np.ndarray

    def members(
        self, wanted: list[Candidate], seed: int, rows: Any = slice(None)
    ) -> Iterator[Member]:
        """Fitted on some of the rows."""
        x, noise = self.x[rows], self.blur @ self.blur.T / 12
        return fitted(x, x[self.whole[rows]], noise, wanted, seed)


def view(
    model: Model, problem: Problem, rows: Rows, distinct: np.ndarray, rng: np.random.Generator
) -> View:
    """A narrow table's is of its columns, and a wide one's of its principal coordinates.

    Neither depends on the flow, which would only distort them. That of images is of the components.
    `distinct` has the position of one of each group of twins.
    """
    frame, width = problem.frame, problem.frame.noise / problem.frame.unit
    dims = min(frame.features, len(distinct) // 10 + 1)
    whole = np.ones(len(rows), bool)
    if rows.gaps is not None:
        whole = np.concatenate([~part.missing().any(axis=1) for part in rows.parts()])
    if len(frame.shape) == 3:
        dims = min(dims, _MAX_IMAGE_DIMS)
        scale, tail_dof = _tail(model, problem, dims, rng)
        noisy = (frame.dequantised(chunk.astype("f4"), rng) for chunk in rows.chunks())
        x = np.concatenate([model.encode(chunk)[:, :dims] / scale[0] for chunk in noisy])
        return View((0, len(model.layers)), scale, tail_dof, x, 1e-4 * np.eye(dims), whole)
    if frame.features > MAX_DIMS:
        dims = min(dims, MAX_DIMS)
        scale, tail_dof = _tail(problem.rival, problem, dims, rng)
        read = frame.gain[:, None] * model.axes(dims) / scale[0]
        x = np.concatenate([frame.to_units(chunk) @ read for chunk in rows.chunks()])
        blur = np.transpose(np.linalg.qr(read * width[:, None], mode="r"))
        return View((model.block, model.block + 2), scale, tail_dof, x, blur, whole)
    x, few = frame.to_units(rows.take()), np.sort(distinct)[:5000]
    known = ~rows.subset(few).missing()
    grain = np.array([_grain(column[seen]) for column, seen in zip(x[few].T, known.T, strict=True)])
    grain[problem.whole.indicators] = 0
    values, axes = np.linalg.eigh(x.T @ x / len(x))
    free = axes * (values > EXACT) @ axes.T
    blur = np.hstack([np.diag(width), free * np.sqrt(np.maximum(grain**2 - width**2, 0))])
    return View((0, 0), np.ones(len(width)), DOFS[-1], x, blur, whole)


def _grain(column: np.ndarray) -> float:
    """How widely to blur a column of unit spread, so that its repeated values make no spikes."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2:
        return 0.0
    pairs = counts * (counts - 1.0) / len(column) / (len(column) - 1)
    ties, gaps = pairs.sum(), np.diff(values)  # the chance that two rows agree
    gaps = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    return float(max(ties, min(pairs @ gaps / ties, 3) if ties > 0.02 else 0))


def _tail(
    model: Model, problem: Problem, dims: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The scale of each of the model's components, and the tail's degrees of freedom.

    The rows that gave the axes lie too close to the last of them, so held-out rows tell the scale.
    """
    rows = problem.held_out if len(problem.held_out) else problem.rows
    rows = rows.sample(min(2000, 2**23 // problem.frame.features))
    z = model.encode(problem.frame.dequantised(rows.take().astype(float), rng))
    variances = np.square(z).mean(axis=0)
    if problem.wide:  # most of its components are in no order
        variances[model.ordered :] = variances[model.ordered :].mean()
    scale = np.sqrt(isotonic_regression(variances, increasing=False))
    squared, rest = np.square(z / scale)[:, dims:].sum(axis=1), z.shape[1] - dims
    dof = max(
        DOFS, key=lambda d: log_student(np, squared, d, rest).mean() + student_constant(d, rest)
    )
    return np.r_[np.full(dims, np.sqrt(np.mean(scale[:dims] ** 2))), scale[dims:]], dof
