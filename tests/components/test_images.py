"""The two stages of the default fit of images."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, make_data, shaken, tiny_fitter

from tfnpca._components.images.autoencoder_stage import ImageAutoencoderStage
from tfnpca._components.images.density_stage import PixelStage, grey_knots
from tfnpca._core.rows import Rows
from tfnpca._core.specs import flatten, mapped
from tfnpca._core.splitting import Split
from tfnpca._estimators.keras_flow import keras_flow
from tfnpca._model.model import Model
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.loop import train
from tfnpca._training.monitor import Monitor, Stopped
from tfnpca._training.run import Run


def grainy(count, side, channels=1):
    x = blobs(count, side, channels)
    return x // 2 + np.random.default_rng(0).integers(0, 16, x.shape, "u1")


def black_and_white(count):
    return 100 * (grainy(count, side=3) > 60)


def log_det_by_differences(function, x):
    steps = 1e-6 * np.eye(len(x))
    return np.linalg.slogdet((function(x + steps) - function(x - steps)) / 2e-6)[1]


# The components


@pytest.mark.parametrize("standardize", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_calibrated_components_invert_descend_and_decode_as_in_training(standardize):
    x = grainy(600, side=9, channels=2).astype(float)
    fitter = tiny_fitter(x, standardize=standardize)
    data = make_data(fitter, Rows.of(x))
    terms = fitter.terms[:1]
    stage = ImageAutoencoderStage(fitter.autoencoder, fitter.coordinates, terms, data, Run())
    weights = shaken(stage.initial_variables["weights"], 0.05)
    model = stage.build_model(weights, Rows.of(x))

    z = model.encode(x)
    np.testing.assert_allclose(model.decode(z), x, atol=1e-6)
    expected = log_det_by_differences(lambda v: model.encode(v.reshape(-1, 9, 9, 2)), x[0].ravel())
    assert model.log_det(x[:1]) == pytest.approx(expected, abs=1e-3)
    assert (np.diff(model.spread) <= 0).all()
    np.testing.assert_allclose(z.std(axis=0), model.spread, rtol=0.05)

    flow = stage.objective.flow
    flow_weights = mapped(np.float64, weights["flow"])
    code, _ = flow.inverse_and_log_det(np, flow_weights, data.scaler.transform(x))
    code_size = code.shape[1]
    np.testing.assert_allclose(np.corrcoef(z[:, :code_size].T), np.eye(code_size), atol=0.03)

    def error(decoded):
        return np.square((decoded - x) / model.error_unit).mean()

    training_error = error(data.scaler.inverse_transform(flow.forward(np, flow_weights, code)))
    # Centring the residual can only help.
    assert 0.5 * training_error < error(model.decode(z[:, :code_size])) <= training_error


# The density


def test_black_and_white_get_bins_of_their_own():
    x = blobs(200)
    x[0, 0, 0] = 255
    knots = grey_knots(make_data(tiny_fitter(x), Rows.of(x)))
    assert knots[:2].tolist() == [-0.5, 0.5]
    assert knots[-2:].tolist() == [254.5, 255.5]
    assert (knots % 1 == 0.5).all()
    assert (np.diff(knots) > 0).all()


def test_the_density_of_two_pixels_integrates_to_one_and_its_samples_follow_it():
    first = np.random.default_rng(0).integers(0, 6, 400)
    x = np.stack([first, first // 2 + first[::-1] // 2], axis=1).reshape(-1, 1, 2, 1)
    fitter = tiny_fitter(x)
    data = make_data(fitter, Rows.of(x))
    stage = PixelStage(fitter.levels, fitter.density_schedule, data, Run())
    model = stage.build_model(shaken(stage.initial_variables["weights"], 0.1), data.linear)

    line = (np.arange(-60, 210) + 0.5) / 30 - 0.5
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    mass = np.exp(model.log_prob(grid.reshape(-1, 1, 2, 1))) / 30**2
    assert mass.sum() == pytest.approx(1, abs=0.02)
    assert np.isfinite(model.log_prob(np.full((1, 1, 2, 1), 1e38, "f4"))).all()

    samples = next(Model.from_flow(model).samples(8000, seed=0)).reshape(-1, 2)
    np.testing.assert_allclose(samples.mean(axis=0), mass @ grid, atol=0.1)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(grid.T, aweights=mass), atol=0.2)

    some = grid[::997].reshape(-1, 1, 2, 1)
    from_keras = keras_flow(model, "neural-pca").log_prob(some)
    np.testing.assert_allclose(from_keras, model.log_prob(some), rtol=5e-3, atol=1e-2)


# Training


@pytest.mark.slow
def test_a_stage_gives_the_same_weights_however_tensorflow_schedules_its_step():
    x = black_and_white(300)
    fitter = tiny_fitter(x)
    data = make_data(fitter, Rows.of(x))
    schedule = replace(fitter.density_schedule, steps=16)
    options = tf.config.optimizer.get_experimental_options()

    # TensorFlow times the operations as it goes, and changes their order after some 100 steps.
    kernels = set()
    for _ in range(20):
        weights = train(PixelStage(fitter.levels, schedule, data, Run()), Run())
        kernels.add(weights["flow"]["0"]["0"]["kernel0"].tobytes())
    assert len(kernels) == 1
    assert tf.config.optimizer.get_experimental_options() == options


@pytest.mark.filterwarnings("ignore::tfnpca.LinearFallbackWarning")
def test_a_run_that_stops_in_each_stage_ends_as_an_unbroken_one(tmp_path):
    trains_components = []

    class Stopper(Monitor):
        def on_step(self, step, terms):
            self.stop_requested = step == 7
            trains_components.append("error_over_pca" in terms)

    x = black_and_white(300)
    rows = Rows.of(x)
    split = Split.of(rows, seed=0)
    fitter = tiny_fitter(x, steps=16, learning_rate=0.02)
    fitter = replace(fitter, density_schedule=replace(fitter.density_schedule, steps=16))
    unbroken = fitter.fit(rows, split, Run()).model

    path = tmp_path / "checkpoint.npz"
    checkpoints = Checkpoints(path, {})
    for _ in range(2):
        with pytest.raises(Stopped):
            fitter.fit(rows, split, Run(monitor=Stopper(), checkpoints=checkpoints))
        checkpoints = resumed(path, (), writes=True)
    model = fitter.fit(rows, split, Run(monitor=Stopper(), checkpoints=checkpoints)).model

    assert trains_components == [True] * 16 + [False] * 16
    assert model.density == unbroken.density
    assert "flow" in model.weights["density"]
    np.testing.assert_equal(flatten(model.weights), flatten(unbroken.weights))
