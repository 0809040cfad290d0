"""A density that is a weighted ensemble of Student-t mixtures and kernel densities."""

from typing import Any, ClassVar

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, saved_as
from tfnpca._density.mixture import student_constant
from tfnpca._layers.base import split
from tfnpca._layers.density import Density


def log_student(xp: ArrayNamespace, squared: Array, dof: Array, dims: Array | int) -> Array:
    """Student's log-density at a squared distance, without `student_constant`."""
    return -(dof + dims) / 2 * xp.log1p(squared / dof)


def log_sum_exp(xp: ArrayNamespace, logs: Array, axis: int) -> Array:
    top = xp.max(logs, axis=axis, keepdims=True)
    return xp.sum(top, axis=axis) + xp.log(xp.sum(xp.exp(xp.maximum(logs - top, -80.0)), axis=axis))


class Ensemble(Density, tag="format_3_pool"):
    """The ensemble covers the first `dims` coordinates, and one more Student-t any others.

    Each member has a `share`, a `dof` from `dofs`, and a matrix to `whiten`.
    The first `len(means)` members lie at their means. Each later one is a kernel on its own
    `centres`, whose squared lengths, once it has whitened them, are its `norms`.
    With `leaves_one_out`, a row gets nothing from a kernel at its own place.
    """

    uniforms: ClassVar[int] = 2  # in a sample's noise
    dims: int
    parts: int
    kernels: int
    centres: int
    dofs: tuple[float, ...]
    tail_dof: float
    leaves_one_out: bool = saved_as("blind", default=False)

    @property
    def width(self) -> int:
        return (self.parts + self.dims) * self.dims + self.kernels * self.centres

    def counted(self, xp: ArrayNamespace, squared: Array) -> Array:
        """The squared distances to a kernel's centres, with any that do not count put far off."""
        return xp.where(squared < 1e-6, 1e100, squared) if self.leaves_one_out else squared

    def log_members(self, xp: ArrayNamespace, w: Weights, head: Array) -> Array:
        """`[members, rows]`: the log of each member's share times its density."""
        mixed = self.parts - self.kernels
        white = (head - w["means"][:, None]) @ w["whiten"][:mixed]
        logs = [
            log_student(xp, xp.sum(xp.square(white), axis=2), w["dof"][:mixed, None], self.dims)
        ]
        if self.kernels:
            whiten = w["whiten"][mixed:]
            dof = w["dof"][mixed:, None, None]
            white = head @ whiten
            cross = white @ xp.matrix_transpose(whiten) @ xp.matrix_transpose(w["centres"])
            squared = xp.sum(white * white, axis=2, keepdims=True) + w["norms"][:, None] - 2 * cross
            squared = self.counted(xp, xp.maximum(squared, 0.0))
            logs.append(log_sum_exp(xp, log_student(xp, squared, dof, self.dims), 2))
        return xp.concat(logs, axis=0) + w["log_height"][:, None]

    def log_prob(self, xp: ArrayNamespace, w: Weights, h: Array) -> Array:
        rest = h.shape[1] - self.dims
        head, tail = split(xp, h / w["scale"], [self.dims, rest], 1)
        within = log_sum_exp(xp, self.log_members(xp, w, head), 0)
        beyond = log_student(xp, xp.sum(tail * tail, axis=1), self.tail_dof, rest)
        constant = float(student_constant(self.tail_dof, rest))
        return within + beyond + constant - xp.sum(xp.log(w["scale"]))

    def noise(
        self, xp: ArrayNamespace, w: Weights, random: Any, shape: Any, temperature: Any
    ) -> Array:
        """The temperature scales a sample's distance from the centre of its member."""
        dofs = np.array([*self.dofs, self.tail_dof])
        stretch = xp.sqrt(dofs / random.chisquare(dofs, (shape[0], len(dofs))))
        normal = super().noise(xp, w, random, shape, temperature)
        return xp.concat([random.random((shape[0], self.uniforms)), stretch, normal], axis=1)

    def member(self, xp: ArrayNamespace, w: Weights, choice: Array) -> Array:
        """Of each sample, from the first column of its noise."""
        return xp.sum(xp.asarray(choice > xp.cumsum(w["share"], axis=0)[:-1], np.int32), axis=1)

    def for_draws(self, xp: ArrayNamespace, w: Weights) -> Weights:
        """The weights that `noise` and `draw` take."""
        return w | {"colour": xp.linalg.inv(w["whiten"])}

    def draw(self, xp: ArrayNamespace, w: Weights, noise: Array) -> Array:
        sizes = [1, 1, len(self.dofs), 1, self.dims, w["scale"].shape[0] - self.dims]
        choice, place, stretches, tail_stretch, head, tail = split(xp, noise, sizes, 1)
        member = self.member(xp, w, choice)
        mixed = self.parts - self.kernels
        centre = xp.asarray(place[:, 0] * self.centres, np.int32)
        centre = mixed + (member - mixed) * self.centres + xp.minimum(centre, self.centres - 1)
        places = xp.concat([w["means"], xp.reshape(w["centres"], (-1, self.dims))], axis=0)
        middle = xp.take(places, xp.where(member < mixed, member, centre), axis=0)
        own = xp.equal(
            xp.take(w["dof"], member, axis=0)[:, None], xp.asarray(self.dofs, noise.dtype)
        )
        head = head * xp.sum(stretches * xp.asarray(own, noise.dtype), axis=1, keepdims=True)
        head = middle + (head[:, None] @ xp.take(w["colour"], member, axis=0))[:, 0]
        return xp.concat([head, tail * tail_stretch], axis=1) * w["scale"]
