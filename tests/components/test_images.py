"""The layers, the optimizer and the two stages of the default recipe for images."""

import math
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import blobs, make_data, shaken, tiny_fitter
from scipy.stats import gmean, norm

from tfnpca._components.images.autoencoder_stage import ImageAutoencoderStage
from tfnpca._components.images.density_stage import PixelStage, grey_knots
from tfnpca._core.rows import Rows
from tfnpca._core.specs import flatten, mapped
from tfnpca._estimators.keras_flow import keras_flow
from tfnpca._layers.base import Initializer
from tfnpca._layers.pixel_flow import PixelFlow, PixelLevel
from tfnpca._model.pipeline import fit_model
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.loop import train
from tfnpca._training.monitor import Monitor, Stopped
from tfnpca._training.run import Run


def grainy(count, side, channels=1):
    x = blobs(count, side, channels)
    return x // 2 + np.random.default_rng(0).integers(0, 16, x.shape, "u1")


def pyramid(shape, scales):
    layer, n = PixelFlow(shape, scales, bins=4, nearest=3), math.prod(shape)
    w = mapped(np.float64, shaken(layer.init(Initializer(np.random.default_rng(0))), 0.2))
    return layer, w | {"knots": np.array([0, 0.1, 1, 2.5, 3]), "offset": np.linspace(1, 2, n)}


def log_det_by_differences(function, x):
    steps = 1e-6 * np.eye(len(x))
    return np.linalg.slogdet((function(x + steps) - function(x - steps)) / 2e-6)[1]


def test_the_pyramid_inverts_and_knows_its_volume_within_and_beyond_its_knots():
    layer, w = pyramid((3, 2, 2), (PixelLevel(2, 1, 5, 2, 6), PixelLevel(2, 5, 5, 2, 6)))
    x = np.random.default_rng(0).normal(0, 1.2, (4, 12))
    assert (x + w["offset"] < 0).any() and (x + w["offset"] > 3).any()
    z, log_det = layer.inverse_and_log_det(np, w, x)
    np.testing.assert_allclose(layer.forward(np, w, z), x, atol=1e-8)
    expected = [
        log_det_by_differences(lambda v: layer.inverse_and_log_det(np, w, v)[0], row) for row in x
    ]
    np.testing.assert_allclose(log_det, expected, atol=1e-4)


def test_a_pixels_map_is_tfps_rational_quadratic_spline_and_then_the_normal_quantile():
    layer, w = pyramid((1, 1, 1), (PixelLevel(1, 1, 2, 1, 2),))
    shares, widths = np.array([0.5, 0.1, 0.15, 0.25]), np.diff(w["knots"])
    w["0"] = layer.init(Initializer(np.random.default_rng(0)))["0"] | {"bias2": np.log(shares)}
    pairs = np.stack([shares[:-1], shares[1:]])
    slopes = gmean(pairs / [widths[:-1], widths[1:]], weights=pairs)
    spline = tfp.bijectors.RationalQuadraticSpline(widths, 3 * shares, 3 * slopes, np.float64(0))
    x = np.linspace(0.1, 2.5, 50)[:, None]  # TFP's slopes at the two ends are 1, and ours are not
    expected = norm.ppf(spline.forward(x) / 3)
    np.testing.assert_allclose(layer.inverse_and_log_det(np, w, x - 1)[0], expected, atol=0.01)


def test_the_density_of_two_pixels_integrates_to_one_and_its_samples_follow_it():
    first = np.random.default_rng(0).integers(0, 6, 400)
    x = np.stack([first, first // 2 + first[::-1] // 2], axis=1).reshape(-1, 1, 2, 1)
    fitter = tiny_fitter(x)
    data = make_data(fitter, Rows.of(x))
    stage = PixelStage(fitter.levels, fitter.density_schedule, data, Run())
    model = stage.calibrate(shaken(stage.initial_variables["weights"], 0.1), data.linear)
    line = (np.arange(-60, 210) + 0.5) / 30 - 0.5
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    mass = np.exp(model.log_prob(grid.reshape(-1, 1, 2, 1))) / 30**2
    assert mass.sum() == pytest.approx(1, abs=0.02)
    samples = next(model.samples(8000, seed=0)).reshape(-1, 2)
    np.testing.assert_allclose(samples.mean(axis=0), mass @ grid, atol=0.1)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(grid.T, aweights=mass), atol=0.2)
    some = grid[::997].reshape(-1, 1, 2, 1)
    np.testing.assert_allclose(
        keras_flow(model, "neural-pca").log_prob(some), model.log_prob(some), 5e-3, 1e-2
    )
    assert np.isfinite(model.log_prob(np.full((1, 1, 2, 1), 1e38, "f4"))).all()


def test_black_and_white_get_pieces_of_their_own():
    x = blobs(200)
    x[0, 0, 0] = 255
    knots = grey_knots(make_data(tiny_fitter(x), Rows.of(x)))
    assert [*knots[:2], *knots[-2:]] == [-0.5, 0.5, 254.5, 255.5]
    assert (knots % 1 == 0.5).all() and (np.diff(knots) > 0).all()


@pytest.mark.parametrize("standardize", [False, True])
def test_the_calibrated_components_invert_descend_and_decode_as_in_training(standardize):
    x = grainy(600, side=9, channels=2).astype(float)
    fitter = tiny_fitter(x, standardize=standardize)
    data = make_data(fitter, Rows.of(x))
    stage = ImageAutoencoderStage(
        fitter.autoencoder, fitter.coordinates, fitter.terms[:1], data, Run()
    )
    weights, head = shaken(stage.initial_variables["weights"], 0.05), fitter.autoencoder.head
    model = stage.calibrate(weights, Rows.of(x))
    z = model.encode(x)
    np.testing.assert_allclose(model.decode(z), x, atol=1e-6)
    expected = log_det_by_differences(lambda v: model.encode(v.reshape(-1, 9, 9, 2)), x[0].ravel())
    assert model.log_det(x[:1]) == pytest.approx(expected, abs=1e-3)
    assert (np.diff(model.spread) <= 0).all()
    np.testing.assert_allclose(z.std(axis=0), model.spread, rtol=0.05)
    np.testing.assert_allclose(np.corrcoef(z[:, :head].T), np.eye(head), atol=0.03)

    flow, w = stage.objective.flow, mapped(np.float64, weights["flow"])
    trained = flow.forward(np, w, flow.inverse_and_log_det(np, w, data.scaler.transform(x))[0])
    errors = [
        np.square((decoded - x) / model.error_unit).mean()
        for decoded in (model.decode(z[:, :head]), data.scaler.inverse_transform(trained))
    ]
    assert 0.5 * errors[1] < errors[0] <= errors[1]  # centring the rest can only help


def test_a_stage_gives_the_same_weights_however_tensorflow_schedules_its_step():
    x = 100 * (grainy(300, side=3) > 60)
    fitter, settings = tiny_fitter(x), tf.config.optimizer.get_experimental_options()
    data, schedule = make_data(fitter, Rows.of(x)), replace(fitter.density_schedule, steps=16)
    # TensorFlow times the operations as it goes, and changes their order after some 100 steps.
    stages = (PixelStage(fitter.levels, schedule, data, Run()) for _ in range(20))
    found = {train(stage, Run())["flow"]["0"]["0"]["kernel0"].tobytes() for stage in stages}
    assert len(found) == 1
    assert tf.config.optimizer.get_experimental_options() == settings


def test_a_run_that_stops_in_each_stage_ends_as_an_unbroken_one(tmp_path):
    class Stopper(Monitor):
        def on_step(self, step, terms):
            self.stop_requested = step == 7
            stages.append("edges" in terms)

    x, path, stages = 100 * (grainy(300, side=3) > 60), tmp_path / "checkpoint.npz", []
    fitter = tiny_fitter(x, steps=16, learning_rate=0.02)
    fitter = replace(fitter, density_schedule=replace(fitter.density_schedule, steps=16))
    expected, checkpoints = fit_model(fitter, Rows.of(x), None, Run()).model, Checkpoints(path, {})
    for _ in range(2):
        with pytest.raises(Stopped):
            fit_model(fitter, Rows.of(x), None, Run(monitor=Stopper(), checkpoints=checkpoints))
        checkpoints = resumed(path, (), writes=True)
    found = fit_model(
        fitter, Rows.of(x), None, Run(monitor=Stopper(), checkpoints=checkpoints)
    ).model
    assert stages == [True] * 16 + [False] * 16
    assert found.density == expected.density and "flow" in found.weights["density"]
    for name, value in flatten(expected.weights).items():
        np.testing.assert_array_equal(flatten(found.weights)[name], value)
