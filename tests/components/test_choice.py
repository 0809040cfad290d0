"""Which fitter a fit gets, and how the user's settings change its schedule."""

import math
from dataclasses import fields

import numpy as np
import pytest

from tfnpca._components.choice import choose_fitter
from tfnpca._components.flows.chosen import ChosenFlowFitter
from tfnpca._components.flows.paper import PaperFitter
from tfnpca._components.images.fitter import ImageFitter
from tfnpca._components.settings import FitSettings, Identity
from tfnpca._components.tables.fitter import TableFitter
from tfnpca._core.rows import Rows
from tfnpca._core.specs import from_json, to_json

TABLE = (10,)
IMAGE = (8, 8, 1)


@pytest.mark.parametrize(
    ("settings", "shape", "kind"),
    [
        (FitSettings(), TABLE, TableFitter),
        (FitSettings(), IMAGE, ImageFitter),
        (FitSettings(neighbors=5), IMAGE, TableFitter),
        (FitSettings(flow="spline"), TABLE, ChosenFlowFitter),
        (FitSettings(flow="spline"), IMAGE, ImageFitter),
        (FitSettings(recipe="paper"), TABLE, PaperFitter),
    ],
)
def test_each_kind_of_fit_gets_its_fitter_which_a_checkpoint_can_hold(settings, shape, kind):
    fitter = choose_fitter(settings, shape, rows=1000)
    assert type(fitter) is kind
    assert from_json(to_json(fitter)) == fitter


def test_an_image_fitter_is_saved_under_the_keys_that_checkpoints_have():
    saved = to_json(choose_fitter(FitSettings(), IMAGE, rows=1000))
    assert saved.keys() >= {"manifold", "seen", "terms", "scales", "density_schedule"}


@pytest.mark.parametrize("shape", [TABLE, IMAGE])
def test_what_the_user_asks_for_replaces_the_usual_schedule_even_on_a_warm_start(shape):
    settings = FitSettings(steps=7, batch_size=33, learning_rate=0.5, warm_start=True)
    schedule = choose_fitter(settings, shape, rows=1000).schedule
    assert (schedule.steps, schedule.batch_size, schedule.learning_rate) == (7, 33, 0.5)


def test_a_warm_start_trains_more_gently():
    cold = choose_fitter(FitSettings(), TABLE, rows=1000)
    warm = choose_fitter(FitSettings(warm_start=True), TABLE, rows=1000)
    assert warm.schedule.learning_rate < cold.schedule.learning_rate


def test_a_batch_too_small_to_repel_is_raised():
    fitter = choose_fitter(FitSettings(neighbors=5, batch_size=4), TABLE, rows=100)
    assert fitter.schedule.batch_size == 16


def test_fewer_images_than_pixels_get_no_steps():
    assert choose_fitter(FitSettings(), (28, 28, 1), rows=700).schedule.steps == 0
    assert choose_fitter(FitSettings(), (28, 28, 1), rows=800).schedule.steps > 0


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 3, 1), (17, 1, 1), (28, 28, 1), (32, 32, 3)])
def test_the_levels_of_an_images_density_take_each_pixel_once(shape):
    levels = choose_fitter(FitSettings(), shape, rows=1000).levels
    assert sum(level.groups * level.size for level in levels) == math.prod(shape)


def test_the_identity_names_the_rows_and_every_setting():
    identity = FitSettings().identity(Rows.of(np.eye(3)))
    assert identity.keys() == Identity.__annotations__.keys()
    assert identity.keys() > {field.name for field in fields(FitSettings)}
    assert identity != FitSettings().identity(Rows.of(2 * np.eye(3)))
