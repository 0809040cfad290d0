"""Where training starts: linear PCA as a model, and a flow that is the identity."""

import copy
from dataclasses import replace

import numpy as np
import tensorflow_probability as tfp

from tfnpca._bijectors.base import Layer, Stack
from tfnpca._config import Config
from tfnpca._errors import InputError
from tfnpca._flows.build import MARGINAL_PIECES, Anchors, build_flow, subspace_size
from tfnpca._flows.custom import CustomFlow
from tfnpca._frame import NOISE_FLOOR, Frame, Summary
from tfnpca._model import Block, Model
from tfnpca._rows import Rows
from tfnpca._statistics import principal_axes

# Shares of the range of grey levels: crowded near black, where the density changes fastest.
_GREY_KNOTS = np.array([0.01, 0.035, 0.1, 0.25, 0.5, 0.8, 1.0])


def noisy_covariance(summary: Summary, frame: Frame) -> np.ndarray:
    """The covariance of the dequantised rows, in the flow's units."""
    return frame.covariance(summary.moments) + np.diag(frame.noise_variance)


def scaled(covariance: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return np.asarray(covariance * gain * gain[:, None])


def linear_model(summary: Summary, frame: Frame, config: Config) -> tuple[Model, np.ndarray]:
    """Linear PCA with a Gaussian density, and the eigenvalues of the data."""
    clean = scaled(frame.covariance(summary.moments), frame.gain)
    noise = frame.noise_variance * frame.gain**2
    # The floor only orders the directions that have no variance; it is too small to move the rest.
    floor = np.minimum(noise, (NOISE_FLOOR * frame.gain) ** 2) * 1e-4
    values, rotation = principal_axes(clean + np.diag(floor))
    eigenvalues = np.maximum(values - floor @ rotation**2, 0)
    variances = eigenvalues + noise @ rotation**2
    rank, features = summary.moments.count - 1, frame.features
    if rank < features:
        # New rows leave the span of these few. How far is known in closed form: the mean squared
        # distance from each row to the span of the others.
        variances[rank:] += (rank + 1) ** 2 / np.sum(1 / variances[:rank]) / (features - rank)
    descending = np.maximum.accumulate(variances[::-1])[::-1]
    mean = (summary.moments.mean - frame.offset) / frame.unit
    variance = np.diag(noisy_covariance(summary, frame)).copy()
    block = Block(mean, variance, np.sqrt(variance) * frame.gain, rotation, np.sqrt(descending))
    return Model(replace(config, architecture="identity"), frame, Stack([]), block), eigenvalues


def linear_pca(rows: Rows, *, standardize: bool) -> Model:
    """The yardstick: what the default recipe gives with no steps."""
    summary = Summary(rows.shape).add(rows)
    frame = Frame.measure(summary, rows.shape, standardize=standardize, per_pixel=True)
    return linear_model(summary, frame, Config(standardize=standardize, steps=0))[0]


def initial_flow(
    summary: Summary, frame: Frame, config: Config, custom: tfp.bijectors.Bijector | None
) -> Layer:
    if isinstance(custom, Layer):
        return custom
    if custom is not None:
        try:
            return CustomFlow(copy.deepcopy(custom), frame.features)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"The flow is trained as a copy, and cannot be copied: {error}"
            ) from error
    if config.architecture not in ("table", "image"):
        return build_flow(config, frame.padded, for_training=True)
    return build_flow(config, frame.padded, _anchors(summary, frame, config))


def _anchors(summary: Summary, frame: Frame, config: Config) -> Anchors:
    covariance = noisy_covariance(summary, frame)
    values, axes = principal_axes(scaled(covariance, frame.gain))
    leading = subspace_size(config, frame.features)
    spread, axes = np.sqrt(values[:leading]), axes[:, :leading]
    if len(frame.shape) == 3:
        # Halfway to whitened: the networks still see which of an image's components are large.
        spread = 1.5 * np.sqrt(spread * frame.gain[0])
    read = frame.gain[:, None] * axes / spread
    write = spread[:, None] * axes.T / frame.gain
    return Anchors((_knots(summary, frame)[:, None] - frame.offset) / frame.unit, read, write)


def _knots(summary: Summary, frame: Frame) -> np.ndarray:
    """In the data's units. An image's darkest and brightest levels get pieces of their own."""
    low, high, width = summary.low.min(), summary.high.max(), frame.noise.max()
    if len(frame.shape) != 3:
        return np.linspace(low - width, high + width, MARGINAL_PIECES + 1)
    darkest = low + width * np.array([-0.5, -0.25, 0.25, 0.5])
    greys = darkest[-1] + max(high - low - width, width) * _GREY_KNOTS
    return np.concatenate([darkest, greys, [greys[-1] + width]])
