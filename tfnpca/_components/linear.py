"""Linear PCA as a model, with a Gaussian density. Training starts from it, and must beat it."""

from typing import NamedTuple

import numpy as np

from tfnpca._components.wide import LeadingAxes, is_wide, leading_axes
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import NOISE_FLOOR, distance_to_span, principal_axes, scaled
from tfnpca._layers.base import by_place
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.scaler import ColumnStatistics, Scaler
from tfnpca._layers.wide import Reflections

# A share of the least noise's variance. It orders the directions that have no variance, and is too
# small to move the others.
_TIE_BREAK = 1e-4
_NO_VARIANCE = 1e-12  # a share of the largest variance; less is rounding


class LinearPCA(NamedTuple):
    """The model, and the data's `[features]` eigenvalues. Its `spread` has the noise in it too."""

    model: FlowModel
    eigenvalues: np.ndarray


def linear_pca(rows: Rows, *, standardize: bool) -> FlowModel:
    """Linear PCA of rows about which nothing has been measured yet."""
    statistics = ColumnStatistics(rows.shape, wide=is_wide(rows.shape, len(rows))).add(rows)
    scaler = Scaler.measure(statistics, rows.shape, standardize=standardize, per_pixel=True)
    return linear_model(rows, statistics, scaler).model


def linear_model(
    rows: Rows, statistics: ColumnStatistics, scaler: Scaler, components: int | None = None
) -> LinearPCA:
    """Linear PCA of the rows that have these statistics.

    Only a wide table's rows are read again, and only for them do the `components` matter.
    """
    if statistics.wide:
        return _from_leading_axes(rows, statistics, scaler, components)
    return _from_covariance(statistics, scaler)


def descending(values: np.ndarray) -> np.ndarray:
    """Raises each value to the largest of those after it."""
    return np.maximum.accumulate(values[::-1])[::-1]


def _from_covariance(statistics: ColumnStatistics, scaler: Scaler) -> LinearPCA:
    covariance = scaler.covariance(statistics.moments)
    noise = scaler.noise_variance * scaler.error_scale**2
    tie_break = np.minimum(noise, (NOISE_FLOOR * scaler.error_scale) ** 2) * _TIE_BREAK
    values, rotation = principal_axes(scaled(covariance, scaler.error_scale) + np.diag(tie_break))
    eigenvalues = np.maximum(values - tie_break @ rotation**2, 0)

    variances = eigenvalues + noise @ rotation**2
    variances = _with_room_for_new_rows(variances, rank=statistics.moments.count - 1)
    column_variances = np.diag(covariance) + scaler.noise_variance
    block = BlockStatistics(
        mean=(statistics.moments.mean - scaler.offset) / scaler.unit,
        variance=column_variances,
        scale=np.sqrt(column_variances) * scaler.error_scale,
        rotation=rotation,
        base_scale=np.sqrt(descending(variances)),
    )
    return LinearPCA(FlowModel.of(scaler, (), {}, block), eigenvalues)


def _from_leading_axes(
    rows: Rows, statistics: ColumnStatistics, scaler: Scaler, components: int | None
) -> LinearPCA:
    """Linear PCA of a wide table.

    The components after the leading ones are in no order, and share the variance that is left.
    """
    mean = statistics.moments.mean
    leading = leading_axes(rows, mean, scaler.error_unit, components)
    total_variance = np.sum(statistics.moments.variance / scaler.error_unit**2)
    eigenvalues = _all_eigenvalues(leading, total_variance)

    noise = scaler.noise_variance * scaler.error_scale**2
    others = scaler.features - len(leading.variances)
    variances = eigenvalues + np.r_[noise @ leading.axes**2, np.full(others, noise.mean())]
    rank = int(np.sum(leading.variances > _NO_VARIANCE * leading.variances[0]))
    if leading.is_complete and rank:
        variances = _with_room_for_new_rows(variances, rank)
    spread = np.sqrt(descending(variances))

    batch_norm = {
        "mean": (mean - scaler.offset) / scaler.unit,
        "variance": np.ones(scaler.features),
        "scale": scaler.error_scale,
    }
    rotation = Reflections.onto(leading.axes, np.result_type(rows.array.dtype, "f4"))
    layers = (BatchNorm(), Reflections())
    weights = by_place([batch_norm, rotation]) | {"density": {"scale": spread}}
    model = FlowModel(scaler, layers, Gaussian(start=0, stop=len(layers)), weights, spread)
    return LinearPCA(model, eigenvalues)


def _all_eigenvalues(leading: LeadingAxes, total_variance: float) -> np.ndarray:
    features, rank = leading.axes.shape
    left = 0 if leading.is_complete else max(total_variance - leading.variances.sum(), 0)
    each = min(left / (features - rank), leading.variances[-1])
    return np.asarray(np.r_[leading.variances, np.full(features - rank, each)])


def _with_room_for_new_rows(variances: np.ndarray, rank: int) -> np.ndarray:
    """Adds variance beyond the `rank` axes that a few rows span.

    A new row will leave that span by about as much as each row leaves the span of the others.
    """
    if rank >= len(variances):
        return variances
    widened = variances.copy()
    widened[rank:] += distance_to_span(variances[:rank]) / (len(variances) - rank)
    return widened
