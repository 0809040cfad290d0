"""The sieve on a table's density. A model that takes gaps has the same pool without it."""

import copy
import pickle
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import density_only, sheet
from scipy.spatial import KDTree
from scipy.stats import chi2, ks_2samp, kstest, norm, t
from sklearn.metrics import roc_auc_score

from tfnpca import load
from tfnpca._bijectors import graphed
from tfnpca._bijectors.namespace import Stateless
from tfnpca._layers.sieved import Sieved, normal_scores, overshoot

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid")


def skewed(count, seed=0):
    return np.exp(2 * sheet(count, seed))


@pytest.fixture(scope="module")
def sieved():
    model = density_only(skewed(600))
    assert isinstance(model._model.density, Sieved)
    return model


@pytest.fixture(scope="module")
def pool():
    return density_only(skewed(600), missing="impute")


def test_it_is_normalised_and_its_samples_are_the_pools_reweighted(sieved, pool):
    proposed = pool.sample(20_000)
    ratio = np.exp(sieved.score_samples(proposed) - pool.score_samples(proposed))
    assert ratio.mean() == pytest.approx(1, abs=0.03) and ratio.std() > 0.5
    drawn = sieved.sample(20_000)
    found = np.exp(sieved.score_samples(drawn) - pool.score_samples(drawn))
    assert found.mean() == pytest.approx(ratio @ ratio / ratio.sum(), rel=0.03)


def test_a_graph_keeps_the_first_tries_that_pass_and_always_ends(sieved, tmp_path):
    sieved.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    drawn = served.sample(3000, [0, 1]).numpy()
    assert len(np.unique(drawn, axis=0)) == 3000
    for count in (1, 700, 1025):
        np.testing.assert_array_equal(served.sample(count, [0, 1]), drawn[:count])
    for temperature in (0.0, -1e6, np.inf, np.nan):
        assert served.sample(300, [0, 1], temperature).shape == (300, 8)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must not be negative"):
        served.sample(-1, [0, 1])
    scores = (sieved.score_samples(x.astype(float)) for x in (drawn, sieved.sample(3000)))
    assert ks_2samp(*scores).pvalue > 0.001


def test_heat_scales_each_samples_step_and_the_sieve_does_not_undo_it(sieved):
    plain, warm, hot = (sieved.sample(300, temperature=heat) for heat in (1, 2, 51))
    np.testing.assert_allclose(hot - plain, 50 * (warm - plain), atol=1e-9)
    assert (hot.std(axis=0) > 5 * plain.std(axis=0)).all()


def test_a_value_beyond_the_fitted_range_is_odder_and_is_seldom_sampled(sieved, pool):
    x = skewed(600)
    top, step = x.max(axis=0), np.diag(x.std(axis=0))
    edge = x[x.argmax(axis=0)]
    ours, theirs = (m.score_samples(edge) - m.score_samples(edge + step) for m in (sieved, pool))
    assert (ours > theirs + 2).all()
    ours, theirs = (np.mean(m.sample(10_000) > top + x.std(axis=0) / 4) for m in (sieved, pool))
    assert ours < theirs / 4


def test_a_limit_that_rows_share_has_no_fence():
    model = density_only(np.maximum(sheet(600), 0))._model
    below, above = model.frame.to_units(np.outer([-1, 2], np.ones(8)))[:, None]
    w = model.weights["density"]["sieve"]
    assert not overshoot(np, w, below).any() and (overshoot(np, w, above) > 2).all()
    assert overshoot(np, w, above).sum() > 20


def test_new_rows_are_likelier(sieved, pool):
    assert sieved.score(skewed(2000, 1)) > pool.score(skewed(2000, 1)) + 0.3


def test_a_step_among_crowded_values_stands_out_more(sieved, pool):
    new, normal = skewed(2000, 1), np.arange(2000) < 1000
    new[~normal] *= np.where(new[~normal] < 0.3, 1.3, 1)
    ours, theirs = (roc_auc_score(normal, m.score_samples(new)) for m in (sieved, pool))
    assert ours > theirs + 0.03


@pytest.mark.parametrize("blind", [False, True])
def test_the_penalty_is_that_of_scipys_neighbours_in_normal_scores(sieved, blind):
    model = sieved._model
    w, x = model.weights["density"], model.frame.to_units(skewed(600))
    new = x[:50] if blind else model.frame.to_units(skewed(50, 1))
    scores = normal_scores(np, w["sieve"], x)
    ranked = norm.ppf((x.argsort(axis=0).argsort(axis=0) + 0.5) / len(x))
    assert np.median(np.abs(scores - scores.mean(axis=0) - ranked)) < 0.06
    # If blind, a fitted row does not vouch for itself.
    found = KDTree(scores).query(normal_scores(np, w["sieve"], new), range(1 + blind, 20))
    expected = []
    for row, squared, near in zip(new, found[0] ** 2 / 8 + 4e-4, x[found[1]], strict=True):
        say = np.maximum(1.001 * squared[9] - squared, 0)
        spread = np.sqrt(np.diag(np.cov(near.T, aweights=say, bias=True)) + 0.02)
        odd = t.logpdf(0, 3) - t.logpdf((row - np.average(near, 0, say)) / spread, 3)
        beyond = np.abs(row - row.clip(x.min(axis=0), x.max(axis=0)))
        expected.append(np.sum(0.22 * np.log(squared[0]) + odd / 3 + 1.5 * np.log1p(10 * beyond)))
    found = replace(model.density, blind=blind).penalty(np, w, new)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_tied_neighbours_make_no_jumps():
    x = np.round(sheet(600))
    model, new = density_only(x), np.round(sheet(300, 1))
    assert isinstance(model._model.density, Sieved)
    nudged = new + 1e-9 * np.random.default_rng(0).normal(size=new.shape)
    np.testing.assert_allclose(model.score_samples(nudged), model.score_samples(new), atol=1e-4)


def test_every_route_scores_the_same_and_far_rows_stay_in_order(sieved, tmp_path):
    far = np.outer([1e2, 1e6, 1e12, 1e39, 1e200], np.eye(8)[0])
    x = np.r_[skewed(20, 1), far]
    scores = sieved.score_samples(x)
    assert np.isfinite(scores).all() and (np.diff(scores[19:]) < 0).all()
    sieved.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    for found in (
        served.log_prob(x),
        sieved.distribution_.log_prob(x),
        load(tmp_path / "model").score_samples(x),
        pickle.loads(pickle.dumps(sieved)).score_samples(x),
    ):
        np.testing.assert_allclose(found, scores, rtol=1e-8, atol=1e-6)
    assert served.sample(0, [0, 1]).shape == (0, 8)


def test_the_distribution_samples_and_scores_under_xla(sieved):
    distribution = sieved.distribution_

    @tf.function(jit_compile=True)
    def run():
        drawn = distribution.sample(2000, seed=[0, 1])
        return drawn, distribution.log_prob(drawn)

    drawn, scores = (tensor.numpy() for tensor in run())
    found = sieved.score_samples(drawn.astype(float))
    np.testing.assert_allclose(scores, found, atol=0.02)
    assert ks_2samp(found, sieved.score_samples(sieved.sample(2000))).pvalue > 0.001


def test_the_distribution_joins_an_auto_batched_joint(sieved):
    tfd, distribution = tfp.distributions, sieved.distribution_
    joint = tfd.JointDistributionSequentialAutoBatched([distribution, lambda x: tfd.Normal(x, 1)])
    with mock.patch.object(Sieved, "penalty", autospec=True, side_effect=Sieved.penalty) as penalty:
        drawn = joint.sample(2000, seed=[0, 1])[0].numpy()
    assert max(call.args[3].shape[0] for call in penalty.call_args_list) <= 8  # for each sample
    assert len(np.unique(drawn, axis=0)) == 2000
    assert ks_2samp(*map(sieved.score_samples, (drawn, sieved.sample(2000)))).pvalue > 0.001


def test_the_distribution_offers_what_mcmc_and_variational_inference_ask_for(sieved):
    distribution, x = sieved.distribution_, skewed(5, 1)
    free = distribution.experimental_default_event_space_bijector().inverse(x)
    np.testing.assert_allclose(free, sieved.transform(x), atol=1e-4)
    assert distribution.reparameterization_type == tfp.distributions.FULLY_REPARAMETERIZED


def test_many_rows_go_in_blocks_and_still_have_gradients_under_xla(sieved):
    distribution, x = sieved.distribution_, skewed(1500, 1)
    with mock.patch.object(graphed, "_over_blocks", wraps=graphed._over_blocks) as blocks:
        graphed._graph.cache_clear()
        np.testing.assert_allclose(distribution.log_prob(x), sieved.score_samples(x), atol=1e-6)
    assert blocks.called
    slopes = tf.function(
        partial(tfp.math.value_and_gradient, distribution.log_prob), jit_compile=True
    )
    step = 1e-7 * np.eye(8)[0]
    expected = (sieved.score_samples(x + step) - sieved.score_samples(x - step)) / 2e-7
    assert np.median(np.abs(slopes(tf.constant(x))[1][:, 0] - expected)) < 1e-4


@pytest.mark.parametrize("xla", [False, True])
def test_a_graphs_chi_squares_are_scipys(xla):
    dofs, seed = np.array([3.0, 8, 1000]), tf.constant([0, 1])
    draw = tf.function(
        lambda: Stateless(seed, tf.float64).chisquare(dofs, (50_000, 3)), jit_compile=xla
    )
    assert kstest(chi2.cdf(draw(), dofs), "uniform").pvalue.min() > 0.001


def test_labels_and_constants_count_for_no_distance():
    x = pd.DataFrame(np.tile(skewed(300), (2, 1))).add_prefix("x").assign(one=1.0, two=2.0)
    x["side"] = np.where(x.x0 > 1, "left", "right")
    model = density_only(x, categorical=["side"])
    density, w = model._model.density, model._model.weights["density"]
    rows = model._model.frame.to_units(model._model.expand(model._rows(x)))
    moved = rows + (np.arange(rows.shape[1]) >= 8)
    assert density.points == 300
    for either in (density, replace(density, blind=True)):  # they do tell it from a fitted row
        np.testing.assert_allclose(
            either.penalty(np, w, moved), density.penalty(np, w, rows), atol=0.05
        )
    assert (model.sample(4000).side == "left").mean() == pytest.approx((x.x0 > 1).mean(), abs=0.04)


@pytest.mark.parametrize("count", [80, 400])
def test_a_diffuse_cluster_keeps_its_share_of_the_samples(count):
    model = density_only(
        np.r_[sheet(800 - count), np.random.default_rng(0).normal(6, 1, (count, 8))]
    )
    assert isinstance(model._model.density, Sieved)
    assert np.mean(model.sample(8000).mean(axis=1) > 3) == pytest.approx(count / 800, rel=0.12)


def test_a_row_with_gaps_is_scored_and_filled_by_the_pool_alone(sieved, pool):
    x, told = skewed(9, 1), copy.copy(sieved).set_params(missing="impute")
    x[np.triu_indices(8)] = np.nan
    np.testing.assert_allclose(told.score_samples(x[:8]), pool.score_samples(x[:8]), atol=1e-9)
    np.testing.assert_array_equal(sieved.impute(x), pool.impute(x))
    assert told.score_samples(x)[8] == pytest.approx(sieved.score_samples(x[8:])[0])
