"""The flow on an image's pixels, beside finite differences and TFP's spline."""

import math

import numpy as np
import tensorflow_probability as tfp
from helpers import shaken
from scipy.stats import gmean, norm

from tfnpca._core.specs import mapped
from tfnpca._layers.base import Initializer
from tfnpca._layers.pixel_flow import PixelFlow, PixelLevel


def pixel_flow(shape, levels):
    layer = PixelFlow(shape, levels, bins=4, nearest=3)
    weights = mapped(np.float64, shaken(layer.init(Initializer(np.random.default_rng(0))), 0.2))
    weights["knots"] = np.array([0, 0.1, 1, 2.5, 3])
    weights["offset"] = np.linspace(1, 2, math.prod(shape))
    return layer, weights


def test_it_inverts_and_knows_its_volume_within_and_beyond_its_knots():
    layer, weights = pixel_flow((3, 2, 2), (PixelLevel(2, 1, 5, 2, 6), PixelLevel(2, 5, 5, 2, 6)))
    x = np.random.default_rng(0).normal(0, 1.2, (4, 12))
    assert (x + weights["offset"] < 0).any()
    assert (x + weights["offset"] > 3).any()
    z, log_det = layer.inverse_and_log_det(np, weights, x)
    np.testing.assert_allclose(layer.forward(np, weights, z), x, atol=1e-8)

    def log_det_by_differences(row):
        above, _ = layer.inverse_and_log_det(np, weights, row + 1e-6 * np.eye(12))
        below, _ = layer.inverse_and_log_det(np, weights, row - 1e-6 * np.eye(12))
        return np.linalg.slogdet((above - below) / 2e-6)[1]

    np.testing.assert_allclose(log_det, [log_det_by_differences(row) for row in x], atol=1e-4)


def test_a_pixels_map_is_tfps_rational_quadratic_spline_and_then_the_normal_quantile():
    layer, weights = pixel_flow((1, 1, 1), (PixelLevel(1, 1, 2, 1, 2),))
    shares = np.array([0.5, 0.1, 0.15, 0.25])
    untrained = layer.init(Initializer(np.random.default_rng(0)))["0"]
    weights["0"] = untrained | {"bias2": np.log(shares)}

    widths = np.diff(weights["knots"])
    pairs = np.stack([shares[:-1], shares[1:]])
    slopes = gmean(pairs / [widths[:-1], widths[1:]], weights=pairs)
    spline = tfp.bijectors.RationalQuadraticSpline(widths, 3 * shares, 3 * slopes, np.float64(0))
    x = np.linspace(0.1, 2.5, 50)[:, None]  # TFP's slopes at the two ends are 1, and ours are not
    z, _ = layer.inverse_and_log_det(np, weights, x - 1)
    np.testing.assert_allclose(z, norm.ppf(spline.forward(x) / 3), atol=0.01)
