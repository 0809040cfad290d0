"""One step of the real stages: on two replicas, in chunks, and through the public bijectors."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from helpers import blobs, curved, make_data, make_stage, make_trainer, shaken, tiny_fitter

from tfnpca import BatchNormBijector, PCABijector
from tfnpca._components.images.density_stage import PixelStage
from tfnpca._core.rows import Rows
from tfnpca._core.specs import flatten
from tfnpca._layers.base import Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._training.run import Run

SMALL_FFJORD = {
    "flow": "ffjord",
    "changes": {"flow": (ContinuousFlow(3, hidden=8, training_steps=1),)},
}
slow = pytest.mark.slow


def one_step(stage, trainer):
    return trainer.step(0, stage.batch(0), rate=1e-3)


def vector(tree):
    return np.concatenate([np.ravel(value) for value in flatten(tree).values()])


def gradient(trainer):
    """After one step, Adam's first moment is in proportion to the clipped gradient."""
    return vector(trainer.read("adam", "first"))


def shake(stage, size):
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], size)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def assert_two_replicas_step_as_one(stage, mirrored, xla=False):
    shake(stage, 0.02)
    alone = make_trainer(stage)
    shared = make_trainer(stage, mirrored, xla)
    assert one_step(stage, shared).terms == pytest.approx(one_step(stage, alone).terms, rel=1e-4)
    assert_close(gradient(shared), gradient(alone))
    assert_close(vector(shared.read("state")), vector(alone.read("state")))


@pytest.mark.parametrize(
    ("x", "settings", "xla"),
    [
        pytest.param(curved(200), {"batch_size": 65}, True, id="table", marks=slow),
        pytest.param(curved(200), {"recipe": "paper"}, False, id="paper"),
        pytest.param(
            curved(200), {"batch_size": 33, **SMALL_FFJORD}, False, id="ffjord", marks=slow
        ),
        pytest.param(blobs(200, side=4), {"batch_size": 32}, False, id="images", marks=slow),
    ],
)
def test_two_replicas_give_the_same_update_as_one(x, settings, xla, mirrored):
    assert_two_replicas_step_as_one(make_stage(x, **settings), mirrored, xla)


@slow
def test_two_replicas_give_the_same_update_to_the_images_density(mirrored):
    x = blobs(200, side=4)
    fitter = tiny_fitter(x, batch_size=33)
    data = make_data(fitter, Rows.of(x))
    stage = PixelStage(fitter.levels, fitter.density_schedule, data, Run())
    assert_two_replicas_step_as_one(stage, mirrored)


@pytest.mark.parametrize("settings", [{"recipe": "paper"}, SMALL_FFJORD], ids=["paper", "chosen"])
def test_the_gradient_goes_through_both_public_bijectors(settings):
    stage = make_stage(curved(64), **settings)
    stage.objective = replace(stage.objective, flow=Stack())
    for bijector in (BatchNormBijector, PCABijector):
        with mock.patch.object(bijector, "_inverse", lambda _, y: y * np.nan):
            assert not one_step(stage, make_trainer(stage)).is_finite
    assert one_step(stage, make_trainer(stage)).is_finite


def test_chunked_and_whole_batch_gradients_agree():
    stage = make_stage(curved(100), recipe="paper", batch_size=70)
    shake(stage, 0.2)
    gradients = []
    for chunk_size in (None, 16):
        stage.objective = replace(stage.objective, chunk_size=chunk_size)
        trainer = make_trainer(stage)
        one_step(stage, trainer)
        gradients.append(gradient(trainer))
    whole, chunked = gradients
    assert np.mean(np.abs(whole) > 1e-7) > 0.5
    assert_close(chunked, whole)
