"""The candidates for a density: Student-t mixtures, and kernel densities."""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from tfnpca._layers.pool import log_student, log_sum_exp, student_constant

DOFS = (3.0, 8.0, 25.0, 1000.0)
MAX_CENTRES = 4096
_EM_STEPS, _EM_DOF = 3, 8.0
_NEAREST = 48  # a kernel density is judged by this many centres


class Candidate(NamedTuple):
    """A mixture of `size` parts or, for 0, a kernel density.

    The table's covariance to `power` is a shape: round for 0, the table's own for 1. `amount` of it
    is the kernel, or is added to each part as that many rows.
    """

    size: int
    power: float
    amount: float
    rows: int = 0  # the most that a mixture is fitted on
    least_dof: float = 0


class Member(NamedTuple):
    """A fitted candidate. A kernel density has one share and one matrix, for all its `means`."""

    shares: np.ndarray
    means: np.ndarray
    whiten: np.ndarray

    @classmethod
    def of(cls, shares: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Member":
        return cls(shares, means, np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2))

    @property
    def log_heights(self) -> np.ndarray:
        log_dets = np.log(np.diagonal(self.whiten, axis1=1, axis2=2)).sum(axis=1)
        return np.asarray(np.log(self.shares * len(self.whiten) / len(self.means)) + log_dets)

    def squared(self, x: np.ndarray) -> np.ndarray:
        """Whitened distances to each part, or to a kernel density's nearest centres."""
        if len(self.whiten) == len(self.means):
            white = ((x - mean) @ w for mean, w in zip(self.means, self.whiten, strict=True))
            return np.stack([np.einsum("ij,ij->i", y, y) for y in white], axis=1)
        y, centres = x @ self.whiten[0], self.means @ self.whiten[0]
        found = y @ (-2 * centres.T) + np.square(centres).sum(axis=1)
        found.partition(min(_NEAREST, len(centres) - 1), axis=1)
        return np.asarray(np.maximum(found[:, :_NEAREST] + np.square(y).sum(axis=1)[:, None], 0))

    def log_probs(self, x: np.ndarray) -> np.ndarray:
        """`[len(DOFS), rows]`."""
        dims, dofs = x.shape[1], np.array(DOFS)[:, None, None]
        logs = self.log_heights + log_student(np, self.squared(x), dofs, dims)
        return np.asarray(log_sum_exp(np, logs, 2) + [[student_constant(d, dims)] for d in DOFS])


def candidates(rows: int, dims: int, *, images: bool) -> list[Candidate]:
    """The mixtures come first. Their size is limited by the rows, and by the time to fit them.

    Images get no kernels, whose samples would be copies of the training images, and no heavy tails,
    which would spoil one sample in twenty. Their fit is long, so it can spare more time.
    """
    largest = max(1, min(0.9 * rows / (8 + dims / 4), 1.7e5 / dims**2))
    sizes, amounts = [2**i for i in range(7) if 2**i <= largest], (0.01, 0.1, 0.5, 2, 8, 32)
    work = (1e8 if images else 2e7) / (20 + dims + dims**2 / 100)  # about the same for each size
    mixtures = [
        Candidate(size, power, amount, int(work / size), 25 * images)
        for size, power, amount in product(sizes, (0, 1), amounts)
    ]
    kernels = [Candidate(0, power, 2.0**i) for power in (0, 0.5) for i in range(-9, 2)]
    return mixtures if images else mixtures + kernels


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
            squared = member.squared(x)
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
    for size, power, amount, *_ in wanted:
        if size:
            counts, means, scatter = clusters[size]
            covariances = (scatter + amount * shapes[power]) / (counts + amount)[:, None, None]
            yield Member.of(counts / counts.sum(), means, covariances)
        else:
            yield Member.of(
                np.ones(1), centres[:MAX_CENTRES], (amount * shapes[power] + noise)[None]
            )
