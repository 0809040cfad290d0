"""The principal coordinates that a table's lifting works on."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._layers.base import Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.lifting import Affine, Lifting
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.wide import Leading
from tfnpca._model.model import Block, Model
from tfnpca._recipes.base import Problem
from tfnpca._recipes.ordering import in_order
from tfnpca._rows import Rows, spool
from tfnpca._specs import Weights
from tfnpca._statistics import scaled

_REACH = 8  # the largest k that is trained for when none is named
_SEEN = 128  # leading coordinates that the networks see, or twice k
_MAX_GAPPY = 2048  # columns whose gaps the error leaves out; it counts the draws in any others
_NULL = 1e-10  # of the largest variance; directions with less are left exactly as they are
_SHARED = 0.25  # of an axis's variance in training


@dataclass(frozen=True)
class Coordinates:
    """The axes are the training rows' alone, so that held-out rows are new to all of the model.

    Attributes:
        variances: Along each axis, over all the rows. `spread` has the training noise in it too.
        top: The largest k to train for. It is 0 where PCA has no error to remove.
        named: Whether the user named that k.
        seen: How many leading coordinates the lifting works on.
    """

    axes: np.ndarray
    variances: np.ndarray
    spread: np.ndarray
    top: int
    named: bool
    seen: int

    @classmethod
    def of(cls, problem: Problem) -> "Coordinates":
        frame, asked = problem.frame, problem.plan.components
        axes, variances = (
            problem.rival.axes(problem.rival.ordered),
            problem.rival_eigenvalues.copy(),
        )
        if not problem.wide:
            covariance = scaled(frame.covariance(problem.whole.moments), frame.gain)
            variances = np.sum(covariance @ axes * axes, axis=0)
        variances[variances < 1e-15 * variances.max()] = 0  # rounding
        rank = min(int(np.sum(variances > _NULL * variances.max())), len(problem.rows) // 2)
        if problem.wide:
            rank = min(rank, axes.shape[1], max(_shared(problem, axes), 2 * (asked or 2)))
        named = asked is not None and asked < rank
        top = max(0, asked if asked and named else min(_REACH, rank - 1))
        order = np.r_[:top, top + np.argsort(-variances[top:], kind="stable")]
        spread, seen = problem.rival.spread[order], min(rank, max(_SEEN, 2 * top))
        return cls(axes[:, order[: axes.shape[1]]], variances[order], spread, top, named, seen)

    @property
    def unit(self) -> float:
        """The seen coordinates are divided by it, to a mean variance of 1."""
        return float(np.sqrt(self.variances[: self.seen].mean()))

    @property
    def seen_spread(self) -> np.ndarray:
        floor = _NULL * self.variances.max()
        return np.asarray(np.sqrt(np.maximum(self.variances[: self.seen], floor)) / self.unit)

    def basis(self, gain: np.ndarray) -> dict[str, np.ndarray]:
        """`Subspace`'s weights, for a frame with this gain."""
        axes = self.axes[:, : self.seen]
        return {"read": gain[:, None] * axes / self.unit, "write": axes.T * self.unit / gain}

    def read(self, problem: Problem, rows: Rows) -> np.ndarray:
        """The rows' seen coordinates, in float32."""
        frame, read = problem.frame, self.basis(problem.frame.gain)["read"]
        return spool((frame.to_units(x) @ read).astype("f4") for x in rows.chunks())

    def gaps(self, rows: Rows) -> tuple[np.ndarray, np.ndarray] | None:
        """The rows' gaps in the columns with most, and those columns in the seen coordinates."""
        if rows.gaps is None:
            return None
        counts = np.sum([part.missing().sum(axis=0) for part in rows.parts()], axis=0)
        columns = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_GAPPY)]
        mask = np.concatenate([part.missing()[:, columns] for part in rows.parts()])
        return mask, self.axes[columns, : self.seen].T.astype("f4")

    def model(
        self, problem: Problem, layer: Lifting, w: Weights, x: np.ndarray
    ) -> tuple[Model, np.ndarray]:
        """The model around a lifting, and its components' variances. `x` is as `read` gives."""
        frame, beyond = problem.frame, self.variances[self.seen :]
        affine, spread = in_order(layer, w, x, np.sqrt(beyond.max(initial=0)) / self.unit)
        inner, own = Stack((layer, Affine())), {"inner": {"0": w, "1": affine}}
        variances = np.r_[np.square(spread * self.unit), beyond]
        noisy = np.r_[spread * self.unit, self.spread[self.seen :]]
        descending, moments = np.maximum.accumulate(noisy[::-1])[::-1], problem.linear.weights["0"]
        if problem.wide:  # the rotation comes first, so that the axes are stored only once
            layers = (*problem.rival.layers, Leading(self.seen, inner))
            weights = {"0": moments, "1": problem.rival.weights["1"]}
            weights |= {"2": own | {"unit": np.array(self.unit)}, "density": {"scale": descending}}
            return Model(frame, layers, Gaussian(0, len(layers)), weights, descending), variances
        outer = Subspace(frame.features, self.seen, inner)
        block = Block(**moments, rotation=self.axes, base_scale=descending)
        return Model.of(frame, (outer,), {"0": self.basis(frame.gain) | own}, block), variances


def _shared(problem: Problem, axes: np.ndarray) -> int:
    """How many of a wide table's leading axes new rows vary along too.

    Each of the others holds the noise of a few training rows, which a network would only learn.
    """
    frame, few = problem.frame, problem.held_out.sample(500)
    z = np.concatenate([frame.to_units(x) * frame.gain @ axes for x in few.chunks()])
    ratios = np.mean(z**2, axis=0) / np.maximum(problem.rival_eigenvalues[: z.shape[1]], 1e-300)
    return int(np.sum(isotonic_regression(np.minimum(ratios, 2), increasing=False) > _SHARED))
