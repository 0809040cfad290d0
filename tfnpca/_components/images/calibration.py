"""Makes a model of an image autoencoder's weights, with components like PCA's.

The code is whitened and given PCA's variances, and the residual is rotated to its principal axes.
Both changes are linear, and the first k components still hold what they held in training.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfnpca._components.flows.outputs import flow_outputs
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._core.statistics import Moments, orient, principal_axes, scaled
from tfnpca._layers.base import Stack
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.image_autoencoder import ImageAutoencoder
from tfnpca._layers.linear import Affine

# These keep the model invertible where the outputs do not vary.
_SMALLEST_SHARE = 1e-12  # of the residual's largest variance
_JITTER = 1e-12  # on the diagonal of the code's covariance
_SMALLEST_VARIANCE = 1e-20  # of one pixel


class Spectrum(NamedTuple):
    """Descending `[n]` variances in the units of errors, and their `[features, n]` axes."""

    variances: np.ndarray
    axes: np.ndarray


def calibrated(
    layer: ImageAutoencoder, weights: Weights, pca: Spectrum, data: TrainingData, rows: Rows
) -> FlowModel:
    """The autoencoder, followed by BatchNorm and a rotation that puts its code first.

    Args:
        layer: The autoencoder.
        weights: Its weights.
        pca: The spectrum of all the features. The autoencoder writes its code along the first of
            these axes.
        data: Gives the scaler.
        rows: The rows whose outputs are measured.
    """
    code_size = layer.code_size
    error_scale = data.scaler.error_scale
    moments = Moments(data.scaler.features)
    for outputs in flow_outputs((layer,), {"0": weights}, data.dequantised(rows)):
        moments.add(outputs)

    residual = _spectrum_within(pca.axes[:, code_size:], scaled(moments.covariance, error_scale))
    code_variances = np.maximum(pca.variances[:code_size], residual.variances[0])
    components = Spectrum(
        variances=np.r_[code_variances, residual.variances],
        axes=np.hstack([pca.axes[:, :code_size], residual.axes]),
    )

    read = weights["read"][:, :code_size]
    write = weights["write"]
    code_spread = np.sqrt(code_variances) / np.linalg.norm(write * error_scale, axis=1)
    whitening = _whitening(moments, read, code_spread)
    layer = replace(layer, inner=Stack((layer.inner, Affine())))
    weights = weights | {"inner": {"0": weights.get("inner", {}), "1": whitening}}

    mean = moments.mean - moments.mean @ read @ write  # whitening has centred the code
    block = _block(mean, components, error_scale)
    return FlowModel.of(data.scaler, (layer,), {"0": weights}, block)


def _spectrum_within(basis: np.ndarray, covariance: np.ndarray) -> Spectrum:
    """The principal axes in the span of the orthonormal columns of `basis`."""
    variances, rotation = principal_axes(basis.T @ covariance @ basis)
    variances = np.maximum(variances, _SMALLEST_SHARE * variances[0])
    return Spectrum(variances, orient(basis @ rotation))


def _whitening(moments: Moments, read: np.ndarray, spread: np.ndarray) -> Weights:
    """An `Affine` layer's weights, which centre and decorrelate the code and give it this spread.

    With Cholesky's factor each component is changed only by those before it.
    """
    covariance = read.T @ moments.covariance @ read
    factor = np.linalg.cholesky(covariance + _JITTER * np.eye(len(spread))).T
    return {
        "matrix": np.linalg.inv(factor) * spread,
        "inverse": factor / spread[:, None],
        "mean": moments.mean @ read,
        "log_det": np.log(spread / np.diag(factor)).sum(),
    }


def _block(mean: np.ndarray, components: Spectrum, error_scale: np.ndarray) -> BlockStatistics:
    """The PCA block for these components.

    Its BatchNorm only centres, and changes to the units of errors: the variance cancels.
    """
    pixel_variances = np.square(components.axes) @ components.variances / error_scale**2
    pixel_variances = np.maximum(pixel_variances, _SMALLEST_VARIANCE)
    return BlockStatistics(
        mean=mean,
        variance=pixel_variances,
        scale=error_scale * np.sqrt(pixel_variances),
        rotation=components.axes,
        base_scale=np.sqrt(components.variances),
    )
