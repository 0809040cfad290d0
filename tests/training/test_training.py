"""The step: its start, its replicas, its chunks and its guard."""

from dataclasses import replace
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, curved, make_data, make_stage, make_trainer, shaken, tiny_fitter
from sklearn.decomposition import PCA

from tfnpca import BatchNormBijector, PCABijector
from tfnpca._components.choice import choose_fitter
from tfnpca._components.images.density_stage import PixelStage
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError, TrainingError
from tfnpca._core.rows import Rows
from tfnpca._core.specs import flatten
from tfnpca._layers.base import Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._model.pipeline import fit_model
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._training.batches import Batches
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.monitor import Monitor, Stopped
from tfnpca._training.run import Run
from tfnpca._training.schedule import AdamSettings, Schedule
from tfnpca._training.variants import VARIANTS

BRIEF = {"flow": (ContinuousFlow(3, hidden=8, training_steps=1),)}


def one_step(stage, trainer):
    return trainer.step(0, stage.batch(0), rate=1e-3)


def vector(tree):
    return np.concatenate([np.ravel(value) for value in flatten(tree).values()])


def test_the_untrained_flow_gives_scikit_learns_codes():
    x = curved(300) * [1, 10, 100] + 1000
    stage = make_stage(x, flow="ffjord")
    codes = stage.calibrate(stage.initial_variables["weights"], Rows.of(x)).encode(x)
    expected = PCA().fit_transform(x)
    np.testing.assert_allclose(codes / expected.std(0), expected / expected.std(0), atol=2e-3)


def test_the_untrained_image_flow_gives_scikit_learns_codes():
    x = blobs(200, channels=3)
    stage = make_stage(x)
    x = stage._data.training.take().astype(float)
    codes = stage.calibrate(stage.initial_variables["weights"]).encode(x)[:, :4]
    expected = PCA(4).fit_transform(x.reshape(len(x), -1))
    np.testing.assert_allclose(codes / expected.std(0), expected / expected.std(0), atol=0.01)


@pytest.mark.parametrize(
    ("x", "settings", "xla"),
    [
        (curved(200), {"batch_size": 33, "flow": "ffjord", "changes": BRIEF}, False),
        (curved(200), {"batch_size": 65}, True),
        (curved(200), {"recipe": "paper"}, False),
        (blobs(200, side=4), {"batch_size": 32}, False),
    ],
    ids=["ffjord", "table", "paper", "images"],
)
def test_two_replicas_give_the_same_update_as_one(x, settings, xla, mirrored):
    check_replicas(make_stage(x, **settings), xla, mirrored)


def test_two_replicas_give_the_same_update_to_the_images_density(mirrored):
    fitter = tiny_fitter(x := blobs(200, side=4), batch_size=33)
    data = make_data(fitter, Rows.of(x))
    check_replicas(PixelStage(fitter.levels, fitter.density_schedule, data, Run()), False, mirrored)


def check_replicas(stage, xla, mirrored):
    results = []
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], 0.02)
    for strategy in (None, mirrored):
        trainer = make_trainer(stage, strategy, xla and strategy is not None)
        terms = one_step(stage, trainer)
        # Adam's first moment is the clipped gradient, and shows its size as the weights cannot.
        results.append(
            [terms, vector(trainer.read("adam", "first")), vector(trainer.read("state"))]
        )
    assert results[0][0] == pytest.approx(results[1][0], rel=1e-4)
    for one, two in zip(results[0][1:], results[1][1:], strict=True):
        np.testing.assert_allclose(two, one, atol=1e-3 * np.abs(one).max())


@pytest.mark.parametrize("settings", [{"recipe": "paper"}, {"flow": "ffjord", "changes": BRIEF}])
def test_the_gradient_goes_through_both_public_bijectors(settings):
    stage = make_stage(curved(64), **settings)
    stage.objective = replace(stage.objective, flow=Stack())
    for bijector in (BatchNormBijector, PCABijector):
        with mock.patch.object(bijector, "_inverse", lambda _, y: y * np.nan):
            assert not one_step(stage, make_trainer(stage)).is_finite
    assert one_step(stage, make_trainer(stage)).is_finite


def test_adam_and_its_schedule_are_keras_and_the_cosines():
    ours, theirs, rng = (
        {"w": tf.ones(5)},
        keras.Variable(np.ones(5, "f4")),
        np.random.default_rng(0),
    )
    adam, reference = (
        AdamSettings(clip_norm=1.0),
        keras.optimizers.Adam(0.1, 0.9, 0.99, 1e-8, global_clipnorm=1),
    )
    state = adam.start(ours)
    for gradient in tf.constant(rng.normal(size=(4, 5)), tf.float32):
        ours, state, _ = adam.update(ours, state, {"w": gradient}, 0.1)
        reference.apply([gradient], [theirs])
    np.testing.assert_allclose(ours["w"], theirs.numpy(), atol=1e-5)
    rates = Schedule(100, 1, learning_rate=2.0, warmup_steps=10).rates()
    np.testing.assert_allclose(rates[[0, 50, 99]], [0.2, 1, 1 + np.cos(0.99 * np.pi)], atol=1e-5)


def test_chunked_and_whole_batch_gradients_agree():
    found, stage = [], make_stage(blobs(100, side=4), recipe="paper", batch_size=70)
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], 0.2)
    flow = stage.objective.flow.layers[0]
    stage.objective = replace(stage.objective, flow=Stack((replace(flow, layers=flow.layers[:1]),)))
    stage.initial_variables["weights"]["flow"]["0"] = {
        "0": stage.initial_variables["weights"]["flow"]["0"]["0"]
    }
    for chunk_size in (None, 16):
        stage.objective = replace(stage.objective, chunk_size=chunk_size)
        one_step(stage, trainer := make_trainer(stage))
        found.append(vector(trainer.read("adam", "first")))
    assert np.mean(np.abs(found[0]) > 1e-7) > 0.5
    np.testing.assert_allclose(found[1], found[0], atol=1e-3 * np.abs(found[0]).max())


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variants_loss_is_its_models_likelihood(variant):
    """With one batch in the data, the frozen statistics are that batch's own."""
    x = curved(64)
    stage = make_stage(x, recipe="paper", variant=variant, batch_size=64, steps=1)
    weights = shaken(stage.initial_variables["weights"])
    state, batch = tf.nest.map_structure(
        tf.constant, [stage.initial_variables["state"], stage.batch(0)]
    )
    terms = stage.objective.gradients(weights, {"none": tf.ones([])}, state, batch)[1]
    model = stage.data.fitter.calibrate(stage, weights)
    assert -np.mean(model.log_prob(x)) / 3 == pytest.approx(float(terms["loss"]), rel=1e-3)
    rotation = model.weights["2"]["rotation"]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-10)
    assert np.array_equal(rotation, np.eye(3)) == (
        variant in ("baseline", "baseline-nig", "baseline-bn")
    )
    assert model.spread[-1] == (1 if variant in ("baseline", "neural-pca-ig") else 0.005)


def test_a_batch_is_a_function_of_the_seed_and_the_step():
    first, again, other = (Batches(100, 30, seed) for seed in (0, 0, 1))
    seen = [first.positions(step) for step in range(10)]
    np.testing.assert_array_equal(seen[7], again.positions(7))
    assert first.rng(7).random() == again.rng(7).random() != first.rng(8).random()
    assert not np.array_equal(seen[7], other.positions(7))
    assert np.bincount(np.concatenate(seen)).tolist() == [3] * 100  # though 30 does not divide 100


def test_a_bad_batch_changes_nothing_and_persistent_ones_stop_the_run(monkeypatch, tmp_path):
    class Watcher(Monitor):
        def on_step(self, step, terms):
            losses.append(terms["loss"])

    def poisoned(self, *arguments):
        batch, step = clean(self, *arguments), len(losses)
        return batch | {"clean": batch["clean"] * np.nan} if step == 2 or step >= 5 else batch

    def keep(self, stage, state):
        states[state["step"]] = vector(state["variables"])

    losses, states, clean, x = [], {}, TrainingData.batch, curved(200)
    monkeypatch.setattr(TrainingData, "batch", poisoned)
    monkeypatch.setattr(Checkpoints, "save", keep)
    run = Run(monitor=Watcher(), checkpoints=Checkpoints(tmp_path / "c", {}, interval=0))
    with pytest.raises(TrainingError, match=r"25 steps in a row.*learning rate"):
        fit_model(tiny_fitter(x, recipe="paper", steps=90), Rows.of(x), None, run)
    assert np.isfinite(losses[:6]).tolist() == [True, True, False, True, True, False]
    assert [np.array_equal(states[a], states[b]) for a, b in [(2, 3), (3, 4), (5, 30)]] == [1, 0, 1]
    assert np.isfinite(states[30]).all()


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((64,), {"recipe": "paper", "batch_size": 64}, "more rows than the 64 dimensions"),
        ((28, 28, 1), {"recipe": "paper", "batch_size": 1000}, "1024 dimensions"),
        ((3,), {"variant": "baseline"}, "--recipe=paper"),
        ((8, 8, 1), {"flow": "ffjord"}, "for tables"),
        ((64, 64, 3), {}, "limit is 4,096"),
        ((3,), {"components": 4}, "from 1 to 3"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(shape, settings, message):
    with pytest.raises(InputError, match=message):
        choose_fitter(FitSettings(**settings), shape, 5000)


def test_the_shape_terms_give_way_when_the_error_is_above_pcas_and_resume_so(tmp_path, monkeypatch):
    class Watcher(Monitor):
        def on_step(self, step, terms):
            weights[step] = (terms["loss"] - terms["error_over_pca"]) / terms["edges"]
            self.stop_requested = step == 7

        def on_validation(self, step, values):
            above[step] = max(values.values()) > 1

    weights, above, path = {}, {}, tmp_path / "checkpoint.npz"
    x = np.random.default_rng(0).normal(size=(300, 3, 3, 1))  # no flow can beat PCA on noise
    fitter = tiny_fitter(x, steps=32, learning_rate=0.03)
    fitter = replace(fitter, terms=(fitter.terms[0], Descriptor(100.0, backoff=0.1)))
    monkeypatch.setattr(
        "tfnpca._components.images.fitter.with_density", lambda outcome, *_: outcome
    )
    with pytest.raises(Stopped):
        fit_model(
            fitter, Rows.of(x), None, Run(monitor=Watcher(), checkpoints=Checkpoints(path, {}))
        )
    fit_model(
        fitter,
        Rows.of(x),
        None,
        Run(monitor=Watcher(), checkpoints=resumed(path, (), writes=True)),
    )
    assert above[4] and above[8]
    assert [weights[step] for step in (4, 5, 9)] == pytest.approx([100, 10, 1], rel=1e-3)


def test_a_checkpoint_and_the_gaussian_get_their_covariance_from_the_same_rows(monkeypatch):
    """From all the rows, the Gaussian would be 0.2 nats ahead of an untrained flow here."""

    def gain(candidate, linear, *_):
        lost.append(np.mean(linear.log_prob - candidate.log_prob))
        return 0.0

    lost, x = [], np.random.default_rng(0).normal(size=(40_000, 100))
    monkeypatch.setattr("tfnpca._components.flows.chosen.gain", gain)
    flow = {"flow": (ContinuousFlow(100, hidden=2, training_steps=1, steps=1),)}
    fitter = tiny_fitter(x, flow="ffjord", steps=1, learning_rate=0.0, components=1, changes=flow)
    fit_model(fitter, Rows.of(x), None, Run())
    assert lost == pytest.approx([0], abs=0.01)
