"""Streaming moments and eigenvectors, in NumPy and float64."""

import numpy as np
import scipy.linalg.lapack

# Without some noise, the density of constant or collinear columns would have no bound.
NOISE_FLOOR = 1e-4  # a standard deviation, as a share of the column's

# Above this ratio of standard deviations, eigh loses the small eigenvalues to rounding.
_GRADED = 1e3


class Moments:
    """The mean and covariance of all the rows added so far. Large offsets cost no accuracy.

    With `diagonal` there is only each column's variance.
    """

    def __init__(self, features: int, *, diagonal: bool = False) -> None:
        self.count = 0
        self._origin = np.zeros(features)
        self._mean = np.zeros(features)
        self._scatter = np.zeros(features if diagonal else (features, features))

    def add(self, rows: np.ndarray) -> None:
        if not self.count:
            self._origin = rows[0].astype(np.float64)  # constant columns then come out exactly zero
        centred = rows - self._origin
        mean = centred.mean(axis=0)
        centred -= mean
        shift, total = mean - self._mean, self.count + len(rows)
        weighted = shift * (self.count * len(rows) / total)
        if self._scatter.ndim == 1:
            self._scatter += np.einsum("ij,ij->j", centred, centred) + shift * weighted
        else:
            self._scatter += centred.T @ centred
            self._scatter += np.outer(shift, weighted)
        self._mean += shift * (len(rows) / total)
        self.count = total

    @property
    def mean(self) -> np.ndarray:
        return self._origin + self._mean

    @property
    def variance(self) -> np.ndarray:
        return (self._scatter if self._scatter.ndim == 1 else np.diag(self._scatter)) / self.count

    @property
    def covariance(self) -> np.ndarray:
        return self._scatter / self.count


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues, and eigenvectors as columns whose largest entry is positive."""
    spread = np.sqrt(np.diag(covariance))
    if spread.min() > 0 and spread.max() > _GRADED * spread.min() * np.sqrt(len(spread)):
        values, vectors = _graded_axes(covariance, spread)
    else:
        values, vectors = np.linalg.eigh(covariance)
    order = np.argsort(-values, kind="stable")
    return np.maximum(values[order], 0), orient(vectors[:, order])


def _graded_axes(covariance: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Jacobi's SVD of a square root keeps its relative accuracy however the columns are scaled."""
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    root = np.sqrt(np.maximum(values, 1e-16))[:, None] * vectors.T * spread
    singular, _, axes, work, _, info = scipy.linalg.lapack.dgejsv(root, joba=0, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("The eigenvectors of the covariance did not converge.")
    return np.square(singular * work[0] / work[1]), axes


def orient(axes: np.ndarray) -> np.ndarray:
    """Flips columns so that the largest entry of each is positive, as scikit-learn does."""
    return np.where(axes.max(axis=0) < -axes.min(axis=0), -axes, axes)


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The projection onto SO(n)."""
    left, _, right = np.linalg.svd(matrix)
    left[:, -1] *= np.linalg.slogdet(left @ right)[0]
    return np.asarray(left @ right)


def tail_sums(values: np.ndarray) -> np.ndarray:
    """`sum(values[k:])` for k from 0 to n. Of eigenvalues, that is PCA's error at each k."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


def distance_to_span(variances: np.ndarray) -> float:
    """The mean squared distance from each row to the span of the others, in closed form.

    `variances` are the eigenvalues of one row more than there are of them.
    """
    return float((len(variances) + 1) ** 2 / np.sum(1 / variances))


def scaled(covariance: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The covariance of the columns times `gain`."""
    return np.asarray(covariance * gain * gain[:, None])
