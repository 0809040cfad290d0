"""A table's fitted density: normalised, close to the truth, and the same on every route."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import curved, density_only, sheet
from scipy.stats import ks_2samp, multivariate_normal
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA
from tfnpca._cli.main import main

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid", "ignore:The model is linear", "ignore:The model was fitted on"
)


@pytest.fixture(scope="module")
def curve():
    return density_only(sheet(600))


def test_the_density_integrates_to_one_over_numbers_and_categories():
    x = curved(600)
    side = np.where(x[:, 0] > 0, "right", "left").astype(object)
    side[:3] = ["rare", "rare", "lone"]
    model = density_only(
        pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "side": side}), categorical="auto"
    )
    a, b = np.meshgrid(np.arange(-30, 30, 0.1), np.arange(-20, 20, 0.1))
    grid = pd.DataFrame({"a": a.ravel(), "b": b.ravel()})
    mass = {
        name: np.exp(model.score_samples(grid.assign(side=name))).sum() * 0.01
        for name in ("left", "right", "rare", "never seen")
    }
    assert sum(mass.values()) == pytest.approx(1, abs=1e-3)
    assert mass["left"] == pytest.approx(np.mean(side == "left"), abs=0.01)
    assert mass["never seen"] < mass["rare"] < 0.01


def test_curved_rows_are_far_likelier_than_under_a_gaussian(curve):
    assert curve.score(sheet(500, 1)) > PCA().fit(sheet(600)).score(sheet(500, 1)) + 5


def test_an_exact_sum_is_kept():
    x = curved(1000)
    x = np.column_stack([x, x.sum(axis=1)])
    model = density_only(x[:800])
    off_the_plane = x[800:] + np.array([0, 0, 0, 0.05])
    assert (model.p_values(off_the_plane) < 0.01).all()


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_a_change_of_units_only_shifts_the_scores(curve, scale):
    model = density_only(sheet(600) * scale)
    new = sheet(50, 1)
    shifted = model.score_samples(new * scale) + 8 * np.log(scale)
    np.testing.assert_allclose(shifted, curve.score_samples(new), atol=1e-5)


def test_gaussian_rows_lose_almost_nothing_to_the_true_density():
    truth = multivariate_normal(np.zeros(6), np.eye(6) + 0.8)
    model = density_only(truth.rvs(1500, random_state=0))
    new = truth.rvs(3000, random_state=1)
    assert model.score(new) > truth.logpdf(new).mean() - 0.1


def test_scores_are_finite_and_ordered_on_every_route(trained, saved):
    x = np.array([[size, 0, 0] for size in (1e2, 1e6, 1e12, 1e30, 1e39, 1e200, 1.7e308)])
    single = tf.constant(np.minimum(x[:5], 3e38), "float32")
    served = tf.saved_model.load(str(saved))
    linear = NeuralPCA(max_steps=0).fit(curved(100))
    linear_single = NeuralPCA(max_steps=0).fit(curved(100).astype("float32"))
    for scores in (
        trained.score_samples(x),
        linear.score_samples(x),
        trained.score_samples(single.numpy()),
        trained.distribution_.log_prob(x),
        linear.distribution_.log_prob(x),
        linear_single.distribution_.log_prob(single),
        served.log_prob_float64(x),
        served.signatures["log_prob"](x=single)["log_prob"],
    ):
        assert np.isfinite(scores).all()
        assert (np.diff(scores) < 0).all()
    np.testing.assert_allclose(linear.distribution_.log_prob(x), linear.score_samples(x))


@pytest.mark.parametrize("temperature", ["nan", "-1", "1e308"])
def test_a_temperature_out_of_range_is_refused(trained, saved, tmp_path, capsys, temperature):
    with pytest.raises(ValueError, match="temperature must be from 0 to 100"):
        trained.sample(temperature=float(temperature))
    output = tmp_path / "new.csv"
    assert main(["sample", str(saved), f"--output={output}", f"--temperature={temperature}"])
    assert "temperature must be from 0 to 100" in capsys.readouterr().err
    assert not output.exists()


@pytest.mark.slow
def test_a_wide_tables_density_is_the_same_when_served(tmp_path):
    rng = np.random.default_rng(0)
    x = np.tanh(curved(500) @ rng.normal(size=(3, 110))) + rng.normal(0, 0.1, (500, 110))
    model = NeuralPCA(1, max_steps=100, random_state=0).fit(x[:400])
    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))

    scores = model.score_samples(x[400:])
    np.testing.assert_allclose(served.log_prob_float64(x[400:]), scores, atol=1e-6)
    np.testing.assert_allclose(model.distribution_.log_prob(x[400:]), scores, atol=1e-6)

    samples = model.sample(1000)
    served_samples = served.sample(1000, [0, 1]).numpy()
    served_median = np.median(model.score_samples(served_samples))
    assert np.median(model.score_samples(samples)) == pytest.approx(served_median, abs=2)
    np.testing.assert_allclose(
        np.subtract(*np.quantile(samples, [0.9, 0.1], axis=0)),
        np.subtract(*np.quantile(x, [0.9, 0.1], axis=0)),
        rtol=0.4,
    )


@pytest.mark.slow
def test_the_distribution_samples_and_scores_under_xla(curve):
    distribution = curve.distribution_

    @tf.function(jit_compile=True)
    def run():
        drawn = distribution.sample(2000, seed=[0, 1])
        return drawn, distribution.log_prob(drawn)

    drawn, scores = run()
    expected = curve.score_samples(drawn.numpy())
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert ks_2samp(expected, curve.score_samples(curve.sample(2000, snap=False))).pvalue > 0.001


@pytest.mark.slow
def test_the_distribution_joins_an_auto_batched_joint(curve):
    tfd = tfp.distributions
    distribution = curve.distribution_
    joint = tfd.JointDistributionSequentialAutoBatched([distribution, lambda x: tfd.Normal(x, 1)])
    drawn = joint.sample(2000, seed=[0, 1])[0].numpy()
    assert len(np.unique(drawn, axis=0)) == 2000
    direct = curve.sample(2000, snap=False)
    assert ks_2samp(curve.score_samples(drawn), curve.score_samples(direct)).pvalue > 0.001


def test_the_distribution_offers_what_mcmc_and_variational_inference_ask_for(curve):
    distribution = curve.distribution_
    x = sheet(5, 1)
    unconstrained = distribution.experimental_default_event_space_bijector().inverse(x)
    np.testing.assert_allclose(unconstrained, curve.transform(x), atol=1e-4)
    assert distribution.reparameterization_type == tfp.distributions.FULLY_REPARAMETERIZED


@pytest.mark.parametrize("xla", [False, True])
def test_many_rows_have_the_gradients_of_finite_differences(curve, xla):
    x = sheet(1500, 1)
    step = 1e-7 * np.eye(8)[0]
    value_and_gradient = partial(tfp.math.value_and_gradient, curve.distribution_.log_prob)
    scores, gradients = tf.function(value_and_gradient, jit_compile=xla)(tf.constant(x))
    np.testing.assert_allclose(scores, curve.score_samples(x), atol=1e-6)
    expected = (curve.score_samples(x + step) - curve.score_samples(x - step)) / 2e-7
    np.testing.assert_allclose(gradients[:, 0], expected, atol=1e-3)


def test_the_distribution_of_indicators_follows_the_rows_density():
    x = curved(300)
    frame = pd.DataFrame({"a": x[:, 0], "high": x[:, 1] > 1, "c": x[:, 2]})
    model = density_only(frame, categorical="auto")
    features = np.column_stack([frame.a, ~frame.high, frame.high, frame.c])
    shift = model.distribution_.log_prob(features) - model.score_samples(frame)
    noise = multivariate_normal(np.zeros(2), 0.5**2 / 12)
    np.testing.assert_allclose(shift, noise.logpdf([0, 0]), atol=1e-3)
    drawn = model.distribution_.sample(4000, seed=[0, 1]).numpy()
    assert np.mean(drawn[:, 2] > drawn[:, 1]) == pytest.approx(frame.high.mean(), abs=0.03)
