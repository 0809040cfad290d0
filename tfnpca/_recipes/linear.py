"""Linear PCA as a model: where the default recipes start, and the yardstick for all of them."""

import numpy as np

from tfnpca._model.frame import Frame, Summary
from tfnpca._model.model import Block, Model
from tfnpca._model.scores import plain_rows
from tfnpca._recipes.wide import is_wide, wide_model, wide_rank
from tfnpca._rows import Rows
from tfnpca._statistics import NOISE_FLOOR, distance_to_span, principal_axes, scaled


def linear_model(summary: Summary, frame: Frame) -> tuple[Model, np.ndarray]:
    """Linear PCA with a Gaussian density, and the eigenvalues of the data."""
    covariance = frame.covariance(summary.moments)
    noise = frame.noise_variance * frame.gain**2
    # The floor only orders the directions that have no variance; it is too small to move the rest.
    floor = np.minimum(noise, (NOISE_FLOOR * frame.gain) ** 2) * 1e-4
    values, rotation = principal_axes(scaled(covariance, frame.gain) + np.diag(floor))
    eigenvalues = np.maximum(values - floor @ rotation**2, 0)
    variances = eigenvalues + noise @ rotation**2
    rank, features = summary.moments.count - 1, frame.features
    if rank < features:  # new rows leave the span of these few
        variances[rank:] += distance_to_span(variances[:rank]) / (features - rank)
    descending = np.maximum.accumulate(variances[::-1])[::-1]
    mean = (summary.moments.mean - frame.offset) / frame.unit
    variance = np.diag(covariance) + frame.noise_variance
    block = Block(mean, variance, np.sqrt(variance) * frame.gain, rotation, np.sqrt(descending))
    return Model.of(frame, (), {}, block), eigenvalues


def linear_pca(rows: Rows, *, standardize: bool) -> Model:
    summary = Summary(rows.shape, wide=is_wide(rows.shape, len(rows))).add(rows)
    frame = Frame.measure(summary, rows.shape, standardize=standardize, per_pixel=True)
    return any_linear_model(rows, summary, frame)[0]


def linear_like(model: Model, rows: Rows) -> Model:
    """Linear PCA of rows that `model` takes, with their columns weighed as it weighs them."""
    return linear_pca(plain_rows(model, rows), standardize=model.standardized)


def any_linear_model(
    rows: Rows, summary: Summary, frame: Frame, components: int | None = None
) -> tuple[Model, np.ndarray]:
    """`linear_model` of the summary's rows, also where they are too wide to have a covariance."""
    if not summary.wide:
        return linear_model(summary, frame)
    return wide_model(rows, summary, frame, wide_rank(frame.features, len(rows), components))
