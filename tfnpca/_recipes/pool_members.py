"""The candidates for a density: Student-t mixtures, and kernel densities."""

import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from tfnpca._layers.pool import log_student, log_sum_exp, student_constant
from tfnpca._recipes.pool_patches import FEW, MANY, MAX_CENTRES, Patches

DOFS = (3.0, 8.0, 25.0, 1000.0)
_EM_STEPS, _EM_DOF = 3, 8.0
_NEAREST = 64  # a kernel density is judged by this many centres
_AMOUNTS = [2 ** (-1.5 * i) for i in range(1, 8)]
_LOCALS = (0.25, FEW), (0.25, MANY), (0.5, MANY), (1, MANY)


class Candidate(NamedTuple):
    """A mixture of `size` parts or, for 0, a kernel density.

    The table's covariance to `power` is a shape: round for 0, the table's own for 1. `amount` of it
    is added to each part as that many rows. A kernel is `amount` of it, and `local` times the
    scatter of its patch's rows about that many `neighbours`.
    """

    size: int
    power: float
    amount: float
    rows: int = 0  # the most that a mixture is fitted on
    least_dof: float = 0
    local: float = 0
    neighbours: int = MANY


class Member(NamedTuple):
    """A fitted candidate. `means` is `[parts, centres, n]`: a mixture's parts have one each."""

    shares: np.ndarray
    means: np.ndarray
    whiten: np.ndarray

    @classmethod
    def of(cls, shares: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Member":
        whiten = np.linalg.inv(np.linalg.cholesky(covariances)).mT
        return cls(shares, means.reshape(len(shares), -1, means.shape[-1]), whiten)

    def widened(self, extra: np.ndarray) -> "Member":
        """With `extra` added to each part's covariance."""
        if not extra.any():
            return self
        colour = np.linalg.inv(self.whiten)
        return self.of(self.shares, self.means, colour.mT @ colour + extra)

    @property
    def log_heights(self) -> np.ndarray:
        log_dets = np.log(np.diagonal(self.whiten, axis1=1, axis2=2)).sum(axis=1)
        return np.asarray(np.log(self.shares / self.means.shape[1]) + log_dets)

    def squared(self, x: np.ndarray) -> np.ndarray:
        """`[rows, parts, centres]`, the whitened distances."""
        found = np.empty((len(x), *self.means.shape[:2]))
        for part, (means, whiten) in enumerate(zip(self.means, self.whiten, strict=True)):
            y, centres = (x - means[0]) @ whiten, (means - means[0]) @ whiten
            found[:, part] = np.einsum("ij,ij->i", y, y)[:, None] - y @ (2 * centres.T)
            found[:, part] += np.square(centres).sum(axis=1)
        return np.maximum(found, 0)

    def log_probs(self, x: np.ndarray) -> np.ndarray:
        """`[len(DOFS), rows]`."""
        dims, dofs = x.shape[1], np.array(DOFS)[:, None, None]
        squared = self.squared(x).reshape(len(x), -1)
        heights = self.log_heights.repeat(self.means.shape[1])
        if squared.shape[1] > _NEAREST:
            near = np.argpartition(squared, _NEAREST, axis=1)[:, :_NEAREST]
            squared, heights = np.take_along_axis(squared, near, 1), heights[near]
        logs = heights + log_student(np, squared, dofs, dims)
        return np.asarray(log_sum_exp(np, logs, 2) + [[student_constant(d, dims)] for d in DOFS])


def candidates(rows: int, dims: int, *, images: bool, kernels: bool) -> list[Candidate]:
    """The mixtures come first. Their size is limited by the rows, and by the time to fit them.

    Where kernels can lie on all the rows, only they get heavy tails. Odd rows are then ranked by
    how far they are from other rows, and not from the middle of a cluster.

    Images get no kernels, whose samples would be copies of the training images, and no heavy tails,
    which would spoil one sample in twenty. Their fit is long, so it can spare more time.
    """
    kernels = kernels and not images
    largest = max(1, min(0.9 * rows / (8 + dims / 4), 1.7e5 / dims**2))
    least_dof = 25 if images else DOFS[-1] * (kernels and rows <= MAX_CENTRES)
    sizes, amounts = [2**i for i in range(7) if 2**i <= largest], (0.01, 0.1, 0.5, 2, 8, 32)
    work = (1e8 if images else 2e7) / (20 + dims + dims**2 / 100)  # about the same for each size
    mixtures = [
        Candidate(size, power, amount, int(work / size), least_dof)
        for size, power, amount in product(sizes, (0, 1), amounts)
    ]
    shapes = product(_AMOUNTS, _LOCALS) if kernels else ()
    return mixtures + [Candidate(0, 0.5, amount, 0, 0, *local) for amount, local in shapes]


def _clusters(x: np.ndarray, size: int, noise: np.ndarray, prior: np.ndarray, seed: int) -> tuple:
    """Counts, means and scatter matrices, from k-means and a few steps of EM for Student's t."""
    dims = x.shape[1]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # few distinct rows
        labels = KMeans(size, n_init=1, max_iter=10, random_state=seed).fit_predict(x)
    share = pull = np.eye(size)[labels]
    for step in range(1 + _EM_STEPS * (size > 1)):
        counts = share.sum(axis=0) + 1e-9
        pull = pull * counts / (pull.sum(axis=0) + 1e-9)
        means = pull.T @ x / counts[:, None]
        pairs = zip(means, pull.T, strict=True)
        parts = ((x[p > 1e-4] - mean) * np.sqrt(p[p > 1e-4, None]) for mean, p in pairs)
        scatter = np.stack([part.T @ part for part in parts]) + counts[:, None, None] * noise
        if size > 1 and step < _EM_STEPS:
            member = Member.of(counts, means, (scatter + prior) / (counts + 1)[:, None, None])
            squared = member.squared(x)[..., 0]
            logs = member.log_heights + log_student(np, squared, _EM_DOF, dims)
            share = np.exp(np.maximum(logs - log_sum_exp(np, logs, 1)[:, None], -80))
            pull = share / (1 + squared / _EM_DOF)
    return counts, means, scatter


def fitted(
    x: np.ndarray, centres: np.ndarray, noise: np.ndarray, wanted: list[Candidate], seed: int
) -> Iterator[Member]:
    """`noise` is a covariance that every part gets on top of its own."""
    values, axes = np.linalg.eigh(np.cov(x.T, bias=True) + noise)
    shapes = {p: axes * np.maximum(values, 1e-10) ** p @ axes.T for p in (0, 0.5, 1)}
    sizes = {candidate.size: candidate.rows for candidate in wanted if candidate.size}
    clusters = {k: _clusters(x[:rows], k, noise, shapes[0.5], seed) for k, rows in sizes.items()}
    patches = cache(lambda: Patches.of(centres, shapes[0.5] + 4 * noise))
    for size, power, amount, *_, local, neighbours in wanted:
        if size:
            counts, means, scatter = clusters[size]
            covariances = (scatter + amount * shapes[power]) / (counts + amount)[:, None, None]
            yield Member.of(counts / counts.sum(), means, covariances)
        else:
            means, scatter = patches()
            covariances = local * scatter[neighbours] + amount * shapes[power] + noise
            yield Member.of(np.full(len(means), 1 / len(means)), means, covariances)
