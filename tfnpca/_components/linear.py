"""Linear PCA as a model: where the default recipes start, and the yardstick for all of them."""

from typing import NamedTuple

import numpy as np

from tfnpca._components.wide import is_wide, wide_model, wide_rank
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import NOISE_FLOOR, distance_to_span, principal_axes, scaled
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.scaler import ColumnStatistics, Scaler


class LinearPCA(NamedTuple):
    model: FlowModel
    eigenvalues: np.ndarray


def _from_covariance(summary: ColumnStatistics, scaler: Scaler) -> tuple[FlowModel, np.ndarray]:
    """Linear PCA with a Gaussian density, and the eigenvalues of the data."""
    covariance = scaler.covariance(summary.moments)
    noise = scaler.noise_variance * scaler.error_scale**2
    # The floor only orders the directions that have no variance; it is too small to move the rest.
    floor = np.minimum(noise, (NOISE_FLOOR * scaler.error_scale) ** 2) * 1e-4
    values, rotation = principal_axes(scaled(covariance, scaler.error_scale) + np.diag(floor))
    eigenvalues = np.maximum(values - floor @ rotation**2, 0)
    variances = eigenvalues + noise @ rotation**2
    rank, features = summary.moments.count - 1, scaler.features
    if rank < features:  # new rows leave the span of these few
        variances[rank:] += distance_to_span(variances[:rank]) / (features - rank)
    descending = np.maximum.accumulate(variances[::-1])[::-1]
    mean = (summary.moments.mean - scaler.offset) / scaler.unit
    variance = np.diag(covariance) + scaler.noise_variance
    block = BlockStatistics(
        mean, variance, np.sqrt(variance) * scaler.error_scale, rotation, np.sqrt(descending)
    )
    return FlowModel.of(scaler, (), {}, block), eigenvalues


def linear_pca(rows: Rows, *, standardize: bool) -> FlowModel:
    summary = ColumnStatistics(rows.shape, wide=is_wide(rows.shape, len(rows))).add(rows)
    scaler = Scaler.measure(summary, rows.shape, standardize=standardize, per_pixel=True)
    return linear_model(rows, summary, scaler)[0]


def linear_model(
    rows: Rows, summary: ColumnStatistics, scaler: Scaler, components: int | None = None
) -> LinearPCA:
    """`linear_model` of the summary's rows, also where they are too wide to have a covariance."""
    if not summary.wide:
        return LinearPCA(*_from_covariance(summary, scaler))
    return LinearPCA(
        *wide_model(rows, summary, scaler, wide_rank(scaler.features, len(rows), components))
    )
