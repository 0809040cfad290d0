"""Streaming moments, and the eigenvectors of a covariance, in NumPy and float64."""

import numpy as np
import scipy.linalg.lapack

# Without some noise, the density of constant or collinear columns would have no bound.
NOISE_FLOOR = 1e-4  # a standard deviation, as a share of the column's

# Above this ratio of standard deviations, eigh loses the small eigenvalues to rounding.
_MAX_EIGH_RATIO = 1e3
_ROUNDING = 1e-16  # a smaller eigenvalue of a correlation matrix is rounding error


class Moments:
    """The mean and covariance of all the rows added so far. Large offsets cost no accuracy.

    Args:
        features: The length of a row.
        diagonal: Whether to keep only each column's variance, for a table too wide for more.
    """

    def __init__(self, features: int, *, diagonal: bool = False) -> None:
        self.count = 0
        self._diagonal = diagonal
        self._origin = np.zeros(features)
        self._mean = np.zeros(features)  # from the origin
        self._scatter = np.zeros(features if diagonal else (features, features))

    def add(self, rows: np.ndarray) -> None:
        """Merges in the moments of `[rows, features]`, by the pairwise form of Welford's update."""
        if not self.count:
            self._origin = rows[0].astype(np.float64)  # constant columns then come out exactly zero
        centred = rows - self._origin
        mean = centred.mean(axis=0)
        centred -= mean

        total = self.count + len(rows)
        shift = mean - self._mean
        weighted_shift = shift * (self.count * len(rows) / total)
        if self._diagonal:
            self._scatter += np.einsum("ij,ij->j", centred, centred) + shift * weighted_shift
        else:
            self._scatter += centred.T @ centred
            self._scatter += np.outer(shift, weighted_shift)
        self._mean += shift * (len(rows) / total)
        self.count = total

    @property
    def mean(self) -> np.ndarray:
        return self._origin + self._mean

    @property
    def variance(self) -> np.ndarray:
        squares = self._scatter if self._diagonal else np.diag(self._scatter)
        return squares / self.count

    @property
    def covariance(self) -> np.ndarray:
        """Divided by the number of rows, not by one less."""
        return self._scatter / self.count


def principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues, and eigenvectors as columns whose largest entry is positive."""
    spread = np.sqrt(np.diag(covariance))
    if spread.min() > 0 and spread.max() > _MAX_EIGH_RATIO * spread.min() * np.sqrt(len(spread)):
        values, vectors = _jacobi_eigh(covariance, spread)
    else:
        values, vectors = np.linalg.eigh(covariance)
    order = np.argsort(-values, kind="stable")
    return np.maximum(values[order], 0), orient(vectors[:, order])


def _jacobi_eigh(covariance: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Jacobi's SVD of a square root keeps its relative accuracy however the columns are scaled."""
    correlation = covariance / spread / spread[:, None]
    values, vectors = np.linalg.eigh(correlation)
    root = np.sqrt(np.maximum(values, _ROUNDING))[:, None] * vectors.T * spread
    singular, _, axes, work, _, failed = scipy.linalg.lapack.dgejsv(root, joba=0, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The eigenvectors of the covariance did not converge.")
    singular = singular * work[0] / work[1]  # LAPACK scales them, so that they cannot overflow
    return np.square(singular), axes


def orient(axes: np.ndarray) -> np.ndarray:
    """Flips columns so that the largest entry of each is positive, as scikit-learn does."""
    return np.where(axes.max(axis=0) < -axes.min(axis=0), -axes, axes)


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The nearest orthogonal matrix with a determinant of +1."""
    left, _, right = np.linalg.svd(matrix)
    sign, _ = np.linalg.slogdet(left @ right)
    left[:, -1] *= sign
    return np.asarray(left @ right)


def tail_sums(values: np.ndarray) -> np.ndarray:
    """`sum(values[k:])` for k from 0 to n. Of eigenvalues, that is PCA's error at each k."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


def distance_to_span(variances: np.ndarray) -> float:
    """The harmonic mean of each row's squared distance to the affine span of the others.

    Args:
        variances: The n - 1 positive eigenvalues of the covariance of n rows.
    """
    rows = len(variances) + 1
    return float(rows**2 / np.sum(1 / variances))


def scaled(covariance: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The covariance that the columns have once each is multiplied by its `gain`."""
    return np.asarray(covariance * gain * gain[:, None])
