"""The sieve on a table's density. A model that takes gaps has the same pool without it."""

import copy
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import density_only, sheet
from scipy.spatial.distance import cdist
from scipy.stats import chi2, ks_2samp, kstest, norm
from sklearn.metrics import roc_auc_score

from tfnpca import load
from tfnpca._bijectors.namespace import TF, Stateless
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


@pytest.mark.parametrize("count", [1, 500])
def test_stopping_at_the_first_pass_gives_the_samples_of_a_graph(sieved, count):
    density, w = sieved._model.density, sieved._model.weights["density"]
    noise, w = (
        density.noise(np, np.random.default_rng(0), (count, 8), 1.0),
        density.for_draws(np, w),
    )
    np.testing.assert_allclose(density.draw(np, w, noise), density.draw(TF, w, tf.constant(noise)))


@pytest.mark.parametrize(
    ("first", "second"),
    [([1, 0.6, 0.1], [0.5, 0.1, 0.9]), ([1, 1, 1], [0.5, 0.1, 0.9]), ([1, 0.6, 0.1], [1, 1, 1])],
)
def test_the_factor_is_that_of_counting_every_run_of_tries(first, second):
    share, first = np.array([0.2, 0.5, 0.3]), np.array(first, float)
    both, kept = first * second, np.zeros(3)
    chance = share[:, None] * np.c_[1 - first, first - both, both]  # by place, and tests passed
    for run in product(np.ndindex(3, 3), repeat=3):
        kept[max(run, key=lambda one: one[1])[0]] += np.prod([chance[one] for one in run])
    sieved = Sieved(0, 0, 1, 1, 0, 0, (), 3.0, tries=3, rate=share @ both, fenced=share @ first)
    np.testing.assert_allclose(share * sieved.factor(first, both), kept)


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
    assert overshoot(np, w, below) == 0 and overshoot(np, w, above) > 20


def test_new_rows_are_likelier(sieved, pool):
    assert sieved.score(skewed(2000, 1)) > pool.score(skewed(2000, 1)) + 0.3


def test_a_step_among_crowded_values_stands_out_more(sieved, pool):
    new, normal = skewed(2000, 1), np.arange(2000) < 1000
    new[~normal] *= np.where(new[~normal] < 0.3, 1.3, 1)
    ours, theirs = (roc_auc_score(normal, m.score_samples(new)) for m in (sieved, pool))
    assert ours > theirs + 0.03


def test_distances_are_scipys_between_normal_scores(sieved):
    model = sieved._model
    w, (x, new) = model.weights["density"], (model.frame.to_units(skewed(600, s)) for s in (0, 1))
    scores = normal_scores(np, w["sieve"], x)
    ranked = norm.ppf((x.argsort(axis=0).argsort(axis=0) + 0.5) / len(x))
    assert np.median(np.abs(scores - scores.mean(axis=0) - ranked)) < 0.06
    expected = cdist(normal_scores(np, w["sieve"], new), scores).min(axis=1) ** 2 / 8 + 4e-4
    np.testing.assert_allclose(model.density.distances(np, w, new), expected, rtol=1e-6)
    expected = np.sort(cdist(scores, scores), axis=1)[:, 1] ** 2 / 8 + 4e-4
    blind = replace(model.density, blind=True)  # a fitted row does not vouch for itself
    np.testing.assert_allclose(blind.distances(np, w, x), expected, rtol=1e-6)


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
    rows[:, 8:] += 1
    assert density.points == 300
    for either in (density, replace(density, blind=True)):  # they do tell it from a fitted row
        np.testing.assert_allclose(either.distances(np, w, rows), 4e-4, rtol=0.1)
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
