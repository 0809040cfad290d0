"""The paper's recipe: its settings, and the model that each variant freezes."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import curved, make_stage, shaken

from tfnpca._components.choice import choose_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._core.errors import InputError
from tfnpca._training.variants import VARIANTS


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variants_loss_is_its_models_likelihood(variant):
    """With one batch in the data, the frozen statistics are that batch's own."""
    x = curved(64)
    stage = make_stage(x, recipe="paper", variant=variant, batch_size=64, steps=1)
    weights = shaken(stage.initial_variables["weights"])
    state = tf.nest.map_structure(tf.constant, stage.initial_variables["state"])
    batch = tf.nest.map_structure(tf.constant, stage.batch(0))
    terms = stage.objective.gradients(weights, [tf.ones([])], state, batch).terms
    model = stage.data.fitter.build_model(stage, weights)
    assert -np.mean(model.log_prob(x)) / 3 == pytest.approx(float(terms["loss"]), rel=1e-3)

    rotation = model.axes(3)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-10)
    is_unrotated = variant in ("baseline", "baseline-nig", "baseline-bn")
    assert np.array_equal(rotation, np.eye(3)) == is_unrotated
    is_isotropic = variant in ("baseline", "neural-pca-ig")
    assert model.spread[-1] == (1 if is_isotropic else 0.005)


@pytest.mark.parametrize(
    ("shape", "settings", "expected"),
    [
        ((28, 28, 1), {}, ((32, 32, 1), 100_000, 1800, 100)),
        ((14, 14, 1), {"budget": "small"}, ((16, 16, 1), 2500, 450, None)),
        ((2,), {"spirals": True}, ((2,), 1500, 100, None)),
    ],
)
def test_the_schedules_are_those_of_the_docs(shape, settings, expected):
    fitter = choose_fitter(FitSettings(recipe="paper", **settings), shape, 5000)
    schedule = fitter.schedule
    assert (fitter.padded, schedule.steps, schedule.batch_size, fitter.chunk_size) == expected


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
