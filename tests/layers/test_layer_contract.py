"""Every portable layer inverts, knows its log-det, and means the same in all three libraries."""

import numpy as np
import onnxruntime
import pytest
import spox
import tensorflow as tf
from helpers import shaken
from scipy.stats import ortho_group

from tfnpca._core.onnx_arrays import Onnx, Symbol, size_limit
from tfnpca._core.specs import from_json, mapped, to_json
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._layers.architectures import multiscale, spline_couplings
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.graph import GraphLayer
from tfnpca._layers.image_autoencoder import ConvolutionalDecoder, ImageAutoencoder
from tfnpca._layers.linear import Affine, BatchNorm, Rotation
from tfnpca._layers.networks import Dense
from tfnpca._layers.pixel_flow import PixelFlow, PixelLevel
from tfnpca._layers.spline import Monotone
from tfnpca._layers.subspace import Subspace
from tfnpca._layers.tables import Autoencoder, Regression, TableComponents
from tfnpca._layers.wide import Leading, Reflections

SHAPE = (3, 2, 2)
N = 12
AXES = ortho_group.rvs(N, random_state=0)
X = np.random.default_rng(1).normal(0, 1.5, (5, N))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def with_weights(layer, size=N, **constants):
    start = Initializer(np.random.default_rng(0), spread=np.linspace(2, 1, size))
    return layer, mapped(np.float64, shaken(layer.init(start), 0.2)) | constants


def affine():
    matrix = np.eye(N) + 0.2 * normal(N, N)
    log_det = np.array(np.linalg.slogdet(matrix)[1])
    return with_weights(
        Affine(), mean=normal(N), matrix=matrix, inverse=np.linalg.inv(matrix), log_det=log_det
    )


def regression():
    return with_weights(
        Regression(known=1, inputs=3, first_target=4),
        spread=np.ones(3),
        directions=normal(3, 7),
        offsets=normal(7),
        slopes=normal(7, N - 4),
        intercept=normal(N - 4),
    )


def table_components():
    flow, flow_weights = with_weights(Autoencoder(2, 5, Dense(8)), size=5)
    predictor, predictor_weights = regression()
    return with_weights(
        TableComponents(5, flow, Stack((predictor,))),
        rotation=ortho_group.rvs(5, random_state=0),
        mean=normal(N),
        scale=np.linspace(2, 1, N),
        flow=flow_weights,
        regressions={"0": predictor_weights},
    )


def subspace():
    inner, weights = with_weights(spline_couplings(4, couplings=2, hidden=8))
    return with_weights(
        Subspace(N, 4, inner), read=AXES[:, :4] / 2, write=2 * AXES[:, :4].T, inner=weights
    )


def leading():
    inner, weights = with_weights(Autoencoder(2, 4, Dense(8)), size=4)
    return with_weights(Leading(4, inner), unit=np.array(2.0), inner=weights)


def image_autoencoder():
    update = Coupling.of(np.arange(6) >= 3, Dense(8), Monotone(None, max_log_scale=1.0))
    layer = ImageAutoencoder(
        features=N,
        code_size=3,
        update=Couplings((update,)),
        inner=spline_couplings(3, couplings=2, hidden=8),
        decoder=Dense(8),
        convolutional_decoder=ConvolutionalDecoder(SHAPE, hidden=4, patch=2),
    )
    return with_weights(
        layer, read=AXES[:, :6], write=AXES[:, :3].T, low=-np.ones(N), high=np.ones(N)
    )


def pixel_flow():
    levels = PixelLevel(2, 1, 5, 2, 6), PixelLevel(2, 5, 5, 2, 6)
    return with_weights(
        PixelFlow(SHAPE, levels, bins=4, nearest=3),
        knots=np.array([0, 0.1, 1, 2.5, 3]),
        offset=np.linspace(1, 2, N),
    )


CASES = {
    "batch_norm": with_weights(
        BatchNorm(), mean=normal(N), variance=np.linspace(1, 3, N), scale=np.linspace(2, 1, N)
    ),
    "rotation": with_weights(Rotation(), rotation=AXES),
    "reflections": (Reflections(), Reflections.onto(AXES[:, :4].copy(), float)),
    "affine": affine(),
    "couplings": with_weights(spline_couplings(N, couplings=3, hidden=8)),
    "autoencoder": with_weights(Autoencoder(3, N, Dense(8, layers=3))),
    "one_component": with_weights(Autoencoder(1, N, Dense(8))),
    "regression": regression(),
    "table_components": table_components(),
    "subspace": subspace(),
    "leading": leading(),
    "image_autoencoder": image_autoencoder(),
    "pixel_flow": pixel_flow(),
}
every_layer = pytest.mark.parametrize(("layer", "w"), CASES.values(), ids=CASES)


def log_det_by_differences(function, row, step=1e-6):
    steps = step * np.eye(len(row))
    jacobian = (function(row + steps) - function(row - steps)) / (2 * step)
    return np.linalg.slogdet(jacobian)[1]


@every_layer
def test_forward_undoes_the_inverse_after_a_trip_through_json(layer, w):
    z, _ = layer.inverse_and_log_det(np, w, X)
    assert np.abs(z - X).max() > 0.1
    np.testing.assert_allclose(from_json(to_json(layer)).forward(np, w, z), X, atol=1e-8)


@every_layer
def test_the_log_det_is_that_of_the_jacobian(layer, w):
    def encode(x):
        return layer.inverse_and_log_det(np, w, x)[0]

    expected = [log_det_by_differences(encode, row) for row in X]
    _, log_det = layer.inverse_and_log_det(np, w, X)
    np.testing.assert_allclose(log_det + np.zeros(len(X)), expected, atol=1e-4)


@every_layer
def test_tensorflow_agrees_with_numpy(layer, w):
    z, log_det = layer.inverse_and_log_det(np, w, X)
    tensors = mapped(tf.constant, w)
    tf_z, tf_log_det = layer.inverse_and_log_det(TF, tensors, tf.constant(X))
    np.testing.assert_allclose(tf_z, z, atol=1e-9)
    np.testing.assert_allclose(tf_log_det, log_det, atol=1e-9)
    np.testing.assert_allclose(layer.forward(TF, tensors, tf.constant(z)), X, atol=1e-8)


@every_layer
def test_onnx_agrees_with_numpy(layer, w):
    stack = Stack((layer,))
    x = Symbol(spox.argument(spox.Tensor(np.float64, ("rows", N))))
    with size_limit(2**20):
        z, log_det = stack.inverse_and_log_det(Onnx(x), {"0": w}, x)
    model = spox.build({"x": x.var}, {"z": z.var, "log_det": log_det.var})
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})
    expected = stack.inverse_and_log_det(np, {"0": w}, X)
    np.testing.assert_allclose(results[0], expected[0], atol=1e-6)
    np.testing.assert_allclose(results[1], expected[1], atol=1e-6)


def test_couplings_on_many_features_keep_each_in_its_place():
    layer, w = with_weights(spline_couplings(130, couplings=1, hidden=4))
    x = normal(3, 130)
    z, _ = layer.inverse_and_log_det(np, w, x)
    np.testing.assert_array_equal(z[:, ::2], x[:, ::2])
    assert (z[:, 1::2] != x[:, 1::2]).all()
    np.testing.assert_allclose(layer.forward(np, w, z), x, atol=1e-10)


@pytest.mark.parametrize("xla", [False, True])
def test_a_graph_gives_numpys_results_for_any_number_of_rows(xla):
    layer, w = CASES["autoencoder"]
    for count in (0, 1, 257, 1000):
        x = normal(count, N)
        z, log_det = GraphLayer(layer, xla=xla).inverse_and_log_det(np, w, x)
        expected_z, expected_log_det = layer.inverse_and_log_det(np, w, x)
        np.testing.assert_allclose(z, expected_z, atol=1e-9)
        np.testing.assert_allclose(log_det, expected_log_det, atol=1e-9)


def test_a_layer_that_needs_tensorflow_says_so_on_numpy():
    layer, w = with_weights(multiscale((2, 2, 3), levels=1, couplings=1, hidden=4, blocks=1))
    with pytest.raises(TypeError, match="only on TensorFlow"):
        layer.inverse_and_log_det(np, w, X)
