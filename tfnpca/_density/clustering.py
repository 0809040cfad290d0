"""Estimates the candidates for a density: mixtures of one size, by k-means and hard EM."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._density.batching import in_batches
from tfnpca._density.mixture import Mixture


@dataclass(frozen=True)
class MixtureSettings:
    """The constants of a mixture's fit.

    Attributes:
        dof: Tails this heavy keep one far cell from deciding a row's score.
        strengths: How many rows' worth of the pooled covariance a component may get. Validation
            chooses one for each size.
        variance_strength: The same for each column's variance, which takes fewer rows to estimate.
        max_size: The most components in one candidate.
        max_values: The most numbers in one candidate. It bounds the file's size and a row's time.
        min_rows: Each component sums up at least so many distinct rows, so that it reveals none.
        em_rounds: More rounds fit the training rows better, and new rows no better.
        full_columns: Up to so many numeric columns, each component has a full scale matrix.
        max_rank: Beyond that, it has one along at most so many shared axes.
        rows_per_axis: With fewer rows for each axis, the axes would be those of single rows.
        unseen_rows: A category that was never seen counts as this fraction of one row.
        table_strengths: As `strengths`, for the probabilities of categories.
        kmeans_categories: k-means sees only the commonest categories of a column.
    """

    dof: float = 8.0
    strengths: tuple[float, ...] = (2.0, 16.0, 128.0)
    variance_strength: float = 8.0
    max_size: int = 128
    max_values: int = 100_000
    min_rows: int = 10
    em_rounds: int = 2
    full_columns: int = 100
    max_rank: int = 64
    rows_per_axis: int = 10
    unseen_rows: float = 0.01
    table_strengths: tuple[float, ...] = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
    kmeans_categories: int = 32


# With so many degrees of freedom, a Student-t is a Gaussian to seven digits.
GAUSSIANS = MixtureSettings(dof=1e8)
ONE_GAUSSIAN = replace(GAUSSIANS, max_size=1)


class Table(NamedTuple):
    """The complete rows that a mixture is fitted on.

    Attributes:
        x: `[rows, columns]`, as `Mixture` takes them.
        is_first: `[rows]`, marks one row of each group of near-duplicates.
        spread: `[numeric]`, a scale for each column, which is never zero.
        noise: `[numeric]`, the variance that rounding has taken from it, over `spread` squared.
    """

    layout: Layout
    x: np.ndarray
    is_first: np.ndarray
    spread: np.ndarray
    noise: np.ndarray

    def subset(self, rows: np.ndarray) -> "Table":
        return self._replace(x=self.x[rows], is_first=self.is_first[rows])


class Clusters(NamedTuple):
    """The sufficient statistics of rows that have been put in clusters.

    Attributes:
        counts: `[clusters]`, their rows.
        distinct: `[clusters]`, the rows that are no near-duplicate of another.
        means: `[clusters, rank]`.
        covariances: `[clusters, rank, rank]`.
        tables: `[outcomes, clusters]`, the probabilities of the categories.
    """

    counts: np.ndarray
    distinct: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    tables: np.ndarray


class Estimator:
    """Fits mixtures of any size to one table. They all share their scaling and their axes."""

    def __init__(self, table: Table, settings: MixtureSettings, seed: int) -> None:
        self._table = table
        self._settings = settings
        self._seed = seed
        numbers = table.layout.numbers(NUMPY, table.x)
        self._centre = numbers.mean(axis=0)
        centred = numbers - self._centre
        if centred.shape[1] <= settings.full_columns:
            self._unit = table.spread
            self._axes = None
            self._along = centred / self._unit
            self._noise = table.noise
        else:
            self._unit, self._axes = self._common_factors(centred)
            self._along = centred @ (self._axes / self._unit[:, None])
            self._noise = np.zeros(self._axes.shape[1])  # the unit has it
        self._outcomes = table.layout.outcomes(NUMPY, table.x)

    def _common_factors(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's own spread beside the leading factors, and their axes in those units."""
        table = self._table
        count = len(centred)
        distinct = int(table.is_first.sum())
        rank = int(np.clip(distinct // self._settings.rows_per_axis, 1, self._settings.max_rank))
        standard = centred / table.spread
        _, singular, axes = randomized_svd(standard, rank, n_iter=2, random_state=self._seed)
        # Noise alone gives singular values up to this edge (Marchenko and Pastur, 1967).
        beyond = max(np.vdot(standard, standard) - singular @ singular, 0)
        noise = beyond / max(count - rank - 1, 1) / (standard.shape[1] - rank)
        edge = np.sqrt(noise) * (np.sqrt(count) + np.sqrt(standard.shape[1]))
        rank = max(int(np.sum(singular > edge)), 1)
        axes = axes[:rank]
        loadings = axes.T * singular[:rank]
        left = np.einsum("ij,ij->j", standard, standard) - np.square(loadings).sum(axis=1)
        left = np.maximum(left, 0)
        # Each axis uses up a row's degrees of freedom. One row's worth of the whole variance is
        # added, so that a column which these rows happen to keep constant has some.
        variance = (left + 1) / max(count - rank, 1)
        own = np.sqrt(variance + table.noise)
        return own * table.spread, np.linalg.qr(axes.T / own[:, None])[0]

    def sizes(self) -> list[int]:
        """1, 2, 4 and so on, as far as the rows and the limits allow."""
        settings = self._settings
        values = self._along.shape[1] ** 2 + self._table.layout.sizes.sum()
        by_rows = self._table.is_first.sum() // settings.min_rows
        largest = int(min(settings.max_size, settings.max_values // values, by_rows))
        return [2**power for power in range(max(largest, 1).bit_length())]

    def clusters(self, size: int) -> Clusters:
        """At most `size` clusters: those with too few rows are merged into the others."""
        if size == 1:
            return self._statistics(np.zeros(len(self._along), int))
        labels = self._merged(-self._kmeans_distances(size))
        for _ in range(self._settings.em_rounds):
            labels = self._merged(self._log_joint(self._statistics(labels)))
        return self._statistics(labels)

    def _kmeans_distances(self, size: int) -> np.ndarray:
        features = [self._along]
        for outcomes in self._outcomes.T:
            commonest = np.argsort(-np.bincount(outcomes))[: self._settings.kmeans_categories]
            features.append(outcomes[:, None] == commonest)
        kmeans = KMeans(size, n_init=1, max_iter=10, random_state=self._seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated rows
            return np.asarray(kmeans.fit_transform(np.hstack(features)))

    def _log_joint(self, clusters: Clusters) -> np.ndarray:
        """`[rows, clusters]`, the E step. It reads only the coordinates along the axes."""
        layout = self._table.layout
        rank = self._along.shape[1]
        along_only = replace(
            self.mixture(clusters, float(np.median(self._settings.strengths))),
            layout=Layout((None,) * rank + tuple((layout.sizes - 1).tolist())),
            centre=np.zeros(rank),
            unit=np.ones(rank),
            axes=None,
        )
        x = np.hstack([self._along, self._table.x[:, layout.categorical]])
        return in_batches(lambda rows: along_only.log_joint(NUMPY, rows).T, along_only, x)

    def _merged(self, scores: np.ndarray) -> np.ndarray:
        """Each row's best cluster, by `[rows, clusters]` scores, among those with enough rows."""
        labels = scores.argmax(axis=1)
        kept = np.arange(scores.shape[1])
        while len(kept) > 1:
            distinct = np.bincount(labels[self._table.is_first], minlength=scores.shape[1])
            smallest = kept[distinct[kept].argmin()]
            if distinct[smallest] >= self._settings.min_rows:
                break
            kept = kept[kept != smallest]
            moved = np.flatnonzero(labels == smallest)
            labels[moved] = kept[scores[np.ix_(moved, kept)].argmax(axis=1)]
        return np.searchsorted(kept, labels)

    def _statistics(self, labels: np.ndarray) -> Clusters:
        """The M step."""
        counts = np.bincount(labels)
        distinct = np.bincount(labels[self._table.is_first], minlength=len(counts))
        members = np.split(self._along[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
        means = np.stack([rows.mean(axis=0) for rows in members])
        residuals = (rows - mean for rows, mean in zip(members, means, strict=True))
        covariances = np.stack([rows.T @ rows / len(rows) for rows in residuals])
        layout = self._table.layout
        tallies = np.zeros((layout.sizes.sum(), len(counts)))
        np.add.at(tallies, (self._outcomes, labels[:, None]), 1)
        repeats = counts / np.maximum(distinct, 1)
        tables = np.zeros_like(tallies)
        for span in layout.spans:
            tables[span] = self._probabilities(tallies[span] / repeats)
        return Clusters(counts, distinct, means, covariances, tables)

    def _probabilities(self, tallies: np.ndarray) -> np.ndarray:
        """One column's, from `[outcomes, clusters]` counts, shrunk towards the column's own shares.

        The strength is the one that best predicts each row from the others.
        """
        tallies = tallies.copy()
        tallies[-1] = 0  # rows with a category of their own must not make an unseen one likely
        totals = np.maximum(tallies.sum(axis=1, keepdims=True), 1)
        totals[-1] = self._settings.unseen_rows
        shares = totals / totals.sum()
        counts = tallies.sum(axis=0)

        def leave_one_out(strength: float) -> float:
            others = np.maximum(tallies - 1, 0) + strength * shares
            return float(np.sum(tallies * np.log(others / (np.maximum(counts - 1, 0) + strength))))

        strength = max(self._settings.table_strengths, key=leave_one_out)
        return np.asarray((tallies + strength * shares) / (counts + strength))

    def _shrunk(self, clusters: Clusters, strength: float) -> np.ndarray:
        """`[clusters, rank, rank]`: each covariance, with `strength` rows' worth of a target.

        The target has the correlations of the pooled covariance within clusters, and nearly the
        cluster's own variances. So no small cluster is flat, which would give its rows away.
        """
        settings = self._settings
        pooled = np.average(clusters.covariances, axis=0, weights=clusters.counts)
        rank = len(pooled)
        freedom = max(clusters.distinct.sum() - len(clusters.counts), 1)
        floor = self._noise if self._axes is None else np.full(rank, 1 / freedom)

        rows = clusters.distinct[:, None]
        variances = np.diagonal(clusters.covariances, axis1=1, axis2=2)
        ratios = (variances + floor) / (np.diag(pooled) + floor)
        spreads = np.sqrt(1 + (ratios - 1) * rows / (rows + settings.variance_strength))
        # From few rows, even the pooled covariance is too flat, so it gets some of its diagonal.
        pooled = pooled + np.diag(np.diag(pooled)) * (rank / freedom) ** 2
        targets = pooled * spreads[:, :, None] * spreads[:, None]

        own = (rows / (rows + strength))[:, :, None]
        return np.asarray(own * clusters.covariances + (1 - own) * targets + np.diag(floor))

    def mixture(self, clusters: Clusters, strength: float) -> Mixture:
        """The clusters as a density."""
        roots = np.linalg.cholesky(self._shrunk(clusters, strength))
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
            log_tables=np.log(clusters.tables),
        )
