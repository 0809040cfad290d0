"""Linear PCA as a model: where the default recipes start, and the yardstick for all of them."""

import numpy as np

from tfnpca._model.frame import NOISE_FLOOR, Frame, Summary
from tfnpca._model.model import Block, Model
from tfnpca._rows import Rows
from tfnpca._statistics import principal_axes, scaled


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
    if rank < features:
        # New rows leave the span of these few. How far is known in closed form: the mean squared
        # distance from each row to the span of the others.
        variances[rank:] += (rank + 1) ** 2 / np.sum(1 / variances[:rank]) / (features - rank)
    descending = np.maximum.accumulate(variances[::-1])[::-1]
    mean = (summary.moments.mean - frame.offset) / frame.unit
    variance = np.diag(covariance) + frame.noise_variance
    block = Block(mean, variance, np.sqrt(variance) * frame.gain, rotation, np.sqrt(descending))
    return Model.of(frame, (), {}, block), eigenvalues


def linear_pca(rows: Rows, *, standardize: bool) -> Model:
    summary = Summary(rows.shape).add(rows)
    frame = Frame.measure(summary, rows.shape, standardize=standardize, per_pixel=True)
    return linear_model(summary, frame)[0]
