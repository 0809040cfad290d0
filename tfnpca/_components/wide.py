"""Linear PCA of a wide table, without its covariance: a thin SVD, or a randomised one."""

import numpy as np
import scipy.linalg
import scipy.sparse

from tfnpca._core.errors import InputError
from tfnpca._core.rows import MAX_SQUARE, Rows
from tfnpca._core.statistics import distance_to_span, orient
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.scaler import ColumnStatistics, Scaler
from tfnpca._layers.wide import Reflections

_MAX_THIN_ROWS, _MAX_THIN_CELLS = 2048, 2**25
_RANK, _SPARE, _POWER_STEPS = 128, 16, 5
_MAX_AXES_CELLS = 2**27  # a gigabyte


def is_wide(shape: tuple[int, ...], rows: int) -> bool:
    return len(shape) == 1 and shape[0] > min(MAX_SQUARE, max(256, 2 * rows))


def wide_rank(features: int, rows: int, components: int | None) -> int:
    """How many principal axes are found: all that the rows have, if they are few."""
    if rows <= _MAX_THIN_ROWS and rows * features <= _MAX_THIN_CELLS:
        return max(rows - 1, 1)
    rank = min(max(_RANK, 2 * (components or 0)), rows - 1, features - 1)
    if rank * features > _MAX_AXES_CELLS:
        raise InputError(
            f"With {features:,} columns and {rows:,} rows, the limit is "
            f"{_MAX_AXES_CELLS // features // 2:,} components."
        )
    return rank


def _randomised(rows: Rows, mean: np.ndarray, unit: np.ndarray, count: int) -> np.ndarray:
    """The standardised rows, projected onto about their `count` leading left singular vectors.

    After Halko, Martinsson and Tropp (2011). Sparse rows are never made dense, nor centred.
    """
    sparse = rows.array[rows.index] if scipy.sparse.issparse(rows.array) else None

    def right(axes: np.ndarray) -> np.ndarray:
        axes = axes / unit[:, None]
        if sparse is not None:
            return np.asarray(sparse @ axes - mean @ axes)
        return np.concatenate([(x - mean) @ axes for x in rows.chunks()])

    def left(codes: np.ndarray) -> np.ndarray:
        if sparse is not None:
            return np.asarray(
                (sparse.T @ codes - np.outer(mean, codes.sum(axis=0))) / unit[:, None]
            )
        total, stop = np.zeros((len(mean), codes.shape[1])), 0
        for x in rows.chunks():
            total += (x - mean).T @ codes[stop : (stop := stop + len(x))]
        return total / unit[:, None]

    axes = np.random.default_rng(0).standard_normal((len(mean), count))
    for _ in range(_POWER_STEPS):
        axes = left(scipy.linalg.qr(right(axes), mode="economic")[0])
    return axes.T


def wide_model(
    rows: Rows, summary: ColumnStatistics, scaler: Scaler, rank: int
) -> tuple[FlowModel, np.ndarray]:
    """As `linear_model`. Components beyond `rank` are in no order, and share what is left."""
    n, mean, unit = scaler.features, summary.moments.mean, scaler.error_unit
    thin = rank >= len(rows) - 1
    rank = min(rank, max(len(rows) - 1, 1))
    x = (rows.take() - mean) / unit if thin else _randomised(rows, mean, unit, rank + _SPARE)
    axes, singular, _ = scipy.linalg.svd(x.T, full_matrices=False, overwrite_a=True)
    axes, values = orient(axes[:, :rank]), np.square(singular[:rank]) / len(rows)
    rest = 0 if thin else max(np.sum(summary.moments.variance / unit**2) - values.sum(), 0)
    eigenvalues = np.r_[values, np.full(n - rank, min(rest / (n - rank), values[-1]))]

    noise = scaler.noise_variance * scaler.error_scale**2
    variances = eigenvalues + np.r_[noise @ axes**2, np.full(n - rank, noise.mean())]
    if thin and (span := int(np.sum(values > 1e-12 * values[0]))):
        variances[span:] += distance_to_span(variances[:span]) / (n - span)
    spread = np.sqrt(np.maximum.accumulate(variances[::-1])[::-1])
    moments = {"mean": (mean - scaler.offset) / scaler.unit, "variance": np.ones(n)}
    rotation = Reflections.onto(axes, np.result_type(rows.array.dtype, "f4"))
    weights = {
        "0": moments | {"scale": scaler.error_scale},
        "1": rotation,
        "density": {"scale": spread},
    }
    return FlowModel(
        scaler, (BatchNorm(), Reflections()), Gaussian(0, 2), weights, spread
    ), eigenvalues
