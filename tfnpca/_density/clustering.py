"""Estimates the candidates for a density: mixtures of one size, by k-means and hard EM."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._density.batching import in_batches
from tfnpca._density.mixture import Mixture
from tfnpca._density.training_table import TrainingTable


@dataclass(frozen=True)
class MixtureSettings:
    """The constants of a mixture's fit. A strength is a prior's weight, counted in rows.

    Attributes:
        dof: Tails this heavy keep one far cell from deciding a row's score.
        strengths: How many rows' worth of the pooled covariance a component may get. Validation
            chooses one for each size.
        variance_strength: The same for each column's variance, which takes fewer rows to estimate.
        category_strengths: As `strengths`, for the probabilities of categories.
        unseen_rows: A category that was never seen counts as this fraction of one row.
        max_size: The most components in one candidate.
        max_values: The most numbers in one candidate. It bounds the file's size and a row's time.
        min_rows: Each component sums up at least so many distinct rows, so that it reveals none.
        kmeans_iterations: k-means only gives EM its start.
        kmeans_categories: k-means sees only the commonest categories of a column.
        em_rounds: More rounds fit the training rows better, and new rows no better.
        full_columns: Up to so many numeric columns, each component has a full scale matrix.
        max_rank: Beyond that, it has one along at most so many shared axes.
        rows_per_axis: With fewer rows for each axis, the axes would be those of single rows.
        svd_iterations: The power iterations of the randomised SVD that finds those axes.
    """

    dof: float = 8.0

    strengths: tuple[float, ...] = (2.0, 16.0, 128.0)
    variance_strength: float = 8.0
    category_strengths: tuple[float, ...] = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
    unseen_rows: float = 0.01

    max_size: int = 128
    max_values: int = 100_000
    min_rows: int = 10

    kmeans_iterations: int = 10
    kmeans_categories: int = 32
    em_rounds: int = 2

    full_columns: int = 100
    max_rank: int = 64
    rows_per_axis: int = 10
    svd_iterations: int = 2


# With so many degrees of freedom, a Student-t is a Gaussian to seven digits.
GAUSSIANS = MixtureSettings(dof=1e8)
ONE_GAUSSIAN = replace(GAUSSIANS, max_size=1)


class Clusters(NamedTuple):
    """The sufficient statistics of rows that have been put in clusters.

    Attributes:
        counts: `[clusters]`, their rows.
        distinct_counts: `[clusters]`, the same with each group of near-duplicates counted once.
        means: `[clusters, rank]`.
        covariances: `[clusters, rank, rank]`.
        probabilities: `[outcomes, clusters]`, of the categories.
    """

    counts: np.ndarray
    distinct_counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    probabilities: np.ndarray


class MixtureEstimator:
    """Fits mixtures of any size to one table. They all share their scaling and their axes.

    `clusters(size)` does the costly part, and `mixture(clusters, strength)` the shrinkage.
    """

    def __init__(self, table: TrainingTable, settings: MixtureSettings, seed: int) -> None:
        self._table = table
        self._settings = settings
        self._seed = seed
        self._outcomes = table.layout.outcomes(NUMPY, table.x)
        numbers = table.layout.numbers(NUMPY, table.x)
        self._centre = numbers.mean(axis=0)
        centred = numbers - self._centre
        if centred.shape[1] <= settings.full_columns:
            self._unit = table.spread
            self._axes = None
            self._coordinates = centred / self._unit
            self._noise = table.noise
        else:
            self._unit, self._axes = _common_factors(centred, table, settings, seed)
            self._coordinates = centred @ (self._axes / self._unit[:, None])
            self._noise = np.zeros(self._axes.shape[1])  # the unit has it

    def sizes(self) -> list[int]:
        """1, 2, 4 and so on, as far as the rows and the limits allow."""
        settings = self._settings
        values_per_component = self._coordinates.shape[1] ** 2 + self._table.layout.sizes.sum()
        by_values = settings.max_values // values_per_component
        by_rows = self._table.is_distinct.sum() // settings.min_rows
        largest = int(min(settings.max_size, by_values, by_rows))
        return [2**power for power in range(max(largest, 1).bit_length())]

    def clusters(self, size: int) -> Clusters:
        """At most `size` clusters: those with too few rows are merged into the others."""
        if size == 1:
            return self._m_step(np.zeros(len(self._coordinates), int))
        assignments = self._assign(-self._kmeans_distances(size))
        for _ in range(self._settings.em_rounds):
            clusters = self._m_step(assignments)
            assignments = self._assign(self._e_step(clusters))
        return self._m_step(assignments)

    def mixture(self, clusters: Clusters, strength: float) -> Mixture:
        """The clusters as a density, with their covariances shrunk by `strength` rows' worth."""
        roots = np.linalg.cholesky(self._shrunk_covariances(clusters, strength))
        return Mixture(
            layout=self._table.layout,
            dof=self._settings.dof,
            centre=self._centre,
            unit=self._unit,
            axes=self._axes,
            noise=self._noise,
            log_weights=np.log(clusters.counts / clusters.counts.sum()),
            means=clusters.means,
            whiten=np.ascontiguousarray(np.linalg.inv(roots).mT),
            log_det=-np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1),
            log_tables=np.log(clusters.probabilities),
        )

    def _kmeans_distances(self, size: int) -> np.ndarray:
        """`[rows, clusters]`, from k-means on the coordinates and on one-hot categories."""
        settings = self._settings
        features = [self._coordinates]
        for outcomes in self._outcomes.T:
            commonest = np.argsort(-np.bincount(outcomes))[: settings.kmeans_categories]
            features.append(outcomes[:, None] == commonest)
        kmeans = KMeans(
            size, n_init=1, max_iter=settings.kmeans_iterations, random_state=self._seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
            return np.asarray(kmeans.fit_transform(np.hstack(features)))

    def _e_step(self, clusters: Clusters) -> np.ndarray:
        """`[rows, clusters]` log-densities. It reads only the coordinates along the axes."""
        layout = self._table.layout
        rank = self._coordinates.shape[1]
        category_counts = tuple((layout.sizes - 1).tolist())
        middle_strength = float(np.median(self._settings.strengths))
        mixture = replace(
            self.mixture(clusters, middle_strength),
            layout=Layout((None,) * rank + category_counts),
            centre=np.zeros(rank),
            unit=np.ones(rank),
            axes=None,
        )
        x = np.hstack([self._coordinates, self._table.x[:, layout.categorical]])
        return in_batches(lambda rows: mixture.log_joint(NUMPY, rows).T, mixture, x)

    def _assign(self, scores: np.ndarray) -> np.ndarray:
        """Each row's best cluster, by `[rows, clusters]` scores, among those with enough rows."""
        assignments = scores.argmax(axis=1)
        remaining = np.arange(scores.shape[1])
        while len(remaining) > 1:
            counts = np.bincount(assignments[self._table.is_distinct], minlength=scores.shape[1])
            smallest = remaining[counts[remaining].argmin()]
            if counts[smallest] >= self._settings.min_rows:
                break
            remaining = remaining[remaining != smallest]
            moved = np.flatnonzero(assignments == smallest)
            assignments[moved] = remaining[scores[np.ix_(moved, remaining)].argmax(axis=1)]
        return np.searchsorted(remaining, assignments)

    def _m_step(self, assignments: np.ndarray) -> Clusters:
        counts = np.bincount(assignments)
        distinct_counts = np.bincount(assignments[self._table.is_distinct], minlength=len(counts))

        means = []
        covariances = []
        by_cluster = self._coordinates[np.argsort(assignments, kind="stable")]
        for rows in np.split(by_cluster, np.cumsum(counts)[:-1]):
            mean = rows.mean(axis=0)
            residuals = rows - mean
            means.append(mean)
            covariances.append(residuals.T @ residuals / len(rows))

        layout = self._table.layout
        frequencies = np.zeros((layout.sizes.sum(), len(counts)))
        np.add.at(frequencies, (self._outcomes, assignments[:, None]), 1)
        copies_per_row = counts / np.maximum(distinct_counts, 1)
        probabilities = np.zeros_like(frequencies)
        for span in layout.spans:
            distinct_frequencies = frequencies[span] / copies_per_row
            probabilities[span] = _shrunk_probabilities(distinct_frequencies, self._settings)
        return Clusters(
            counts, distinct_counts, np.stack(means), np.stack(covariances), probabilities
        )

    def _shrunk_covariances(self, clusters: Clusters, strength: float) -> np.ndarray:
        """`[clusters, rank, rank]`: each covariance, with `strength` rows' worth of a target.

        The target has the correlations of the pooled covariance within clusters, and nearly the
        cluster's own variances. So no small cluster is flat, which would give its rows away.
        """
        pooled = np.average(clusters.covariances, axis=0, weights=clusters.counts)
        rank = len(pooled)
        pooled_dof = max(clusters.distinct_counts.sum() - len(clusters.counts), 1)
        floor = self._noise if self._axes is None else np.full(rank, 1 / pooled_dof)

        rows = clusters.distinct_counts[:, None]
        variances = np.diagonal(clusters.covariances, axis1=1, axis2=2)
        ratios = (variances + floor) / (np.diag(pooled) + floor)
        scales = np.sqrt(1 + (ratios - 1) * rows / (rows + self._settings.variance_strength))
        # From few rows, even the pooled covariance is too flat, so it gets some of its diagonal.
        pooled = pooled + np.diag(np.diag(pooled)) * (rank / pooled_dof) ** 2
        targets = pooled * scales[:, :, None] * scales[:, None]

        weight = (rows / (rows + strength))[:, :, None]
        return np.asarray(weight * clusters.covariances + (1 - weight) * targets + np.diag(floor))


def _shrunk_probabilities(frequencies: np.ndarray, settings: MixtureSettings) -> np.ndarray:
    """One column's, from `[outcomes, clusters]` counts, shrunk towards the whole column's shares.

    The strength is the one that best predicts each row from the others.
    """
    frequencies = frequencies.copy()
    frequencies[-1] = 0  # rows with a category of their own must not make an unseen one likely
    totals = np.maximum(frequencies.sum(axis=1, keepdims=True), 1)
    totals[-1] = settings.unseen_rows
    prior = totals / totals.sum()
    counts = frequencies.sum(axis=0)

    likelihood = partial(_leave_one_out_likelihood, frequencies, prior)
    strength = max(settings.category_strengths, key=likelihood)
    return np.asarray((frequencies + strength * prior) / (counts + strength))


def _leave_one_out_likelihood(frequencies: np.ndarray, prior: np.ndarray, strength: float) -> float:
    """The sum of each row's log-probability, as estimated from the other rows of its cluster."""
    alike = np.maximum(frequencies - 1, 0) + strength * prior
    others = np.maximum(frequencies.sum(axis=0) - 1, 0) + strength
    return float(np.sum(frequencies * np.log(alike / others)))


def _common_factors(
    centred: np.ndarray, table: TrainingTable, settings: MixtureSettings, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A factor analysis of a wide table, by one SVD.

    Returns:
        unit: `[numeric]`, each column's standard deviation beside the factors.
        axes: `[numeric, rank]`, an orthonormal basis of the factors, in those units.
    """
    standardised = centred / table.spread
    distinct_rows = int(table.is_distinct.sum())
    max_rank = int(np.clip(distinct_rows // settings.rows_per_axis, 1, settings.max_rank))
    _, singular_values, axes = randomized_svd(
        standardised, max_rank, n_iter=settings.svd_iterations, random_state=seed
    )
    edge = _noise_edge(standardised, singular_values, max_rank)
    rank = max(int(np.sum(singular_values > edge)), 1)
    axes = axes[:rank]

    total_squares = np.einsum("ij,ij->j", standardised, standardised)
    explained_squares = np.square(axes.T * singular_values[:rank]).sum(axis=1)
    residual_squares = np.maximum(total_squares - explained_squares, 0)
    # Each axis uses up a row's degrees of freedom. One row's worth of the whole variance is added,
    # so that a column which these rows happen to keep constant has some.
    variance = (residual_squares + 1) / max(len(centred) - rank, 1)
    deviation = np.sqrt(variance + table.noise)
    return deviation * table.spread, np.linalg.qr(axes.T / deviation[:, None]).Q


def _noise_edge(x: np.ndarray, singular_values: np.ndarray, rank: int) -> float:
    """The largest singular value that noise alone would give (Marchenko and Pastur, 1967)."""
    rows, columns = x.shape
    residual_squares = max(np.vdot(x, x) - singular_values @ singular_values, 0)
    variance = residual_squares / max(rows - rank - 1, 1) / (columns - rank)
    return np.sqrt(variance) * (np.sqrt(rows) + np.sqrt(columns))
