"""The parts that fit a table's components, each on its own."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.signal import lfilter
from scipy.spatial.distance import cdist, pdist
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge

from tfnpca._components import neighbours
from tfnpca._components.tables.batches import Batches, plain_pairs
from tfnpca._components.tables.regressions import _ridge_path, fit_regressions
from tfnpca._components.validation import Comparison
from tfnpca._training.losses.base import DataStatistics, Encoded
from tfnpca._training.losses.distances import Distances


def is_accepted(total, *other_parts):
    return Comparison(np.column_stack([total, *other_parts]), total).is_accepted


def test_noise_is_seldom_accepted_and_a_real_gain_nearly_always():
    noise = np.random.default_rng(0).normal(0, 0.5, (300, 200))
    assert np.mean([is_accepted(changes) for changes in noise]) < 0.2
    assert np.mean([is_accepted(changes - 0.15) for changes in noise]) > 0.98


def test_rows_in_time_order_do_not_pass_for_independent_ones():
    shocks = np.random.default_rng(0).normal(0, 0.1, (300, 600))
    drifting = lfilter([1], [1, -0.95], shocks)[:, 200:]
    shuffled = np.random.default_rng(1).permuted(drifting, axis=1)
    assert np.mean([is_accepted(changes) for changes in drifting]) < 0.25
    assert np.mean([is_accepted(changes) for changes in shuffled]) > 0.35


def test_a_gain_is_refused_if_one_part_clearly_loses_or_anything_is_not_finite():
    gain, loss = np.random.default_rng(0).normal([[-0.5], [0.2]], 0.1, (2, 100))
    assert is_accepted(gain, loss - 0.2)
    assert not is_accepted(gain, loss)
    assert not is_accepted(np.r_[gain, np.inf])


def test_one_far_row_does_not_overrule_all_the_others():
    changes = np.random.default_rng(0).normal(-0.3, 0.1, 40)
    assert is_accepted(np.r_[changes, 15.0])


def test_the_ridge_path_is_scikit_learns():
    x, y = np.split(np.random.default_rng(0).normal(size=(50, 8)), [5], axis=1)
    penalties = np.array([0.1, 30.0])
    for penalty, slopes in zip(penalties, _ridge_path(x.T @ x, x.T @ y, penalties), strict=True):
        expected = Ridge(penalty, fit_intercept=False).fit(x, y).coef_.T
        np.testing.assert_allclose(slopes, expected, atol=1e-10)


def regressed(z):
    z = z - z.mean(axis=0)
    return z, *fit_regressions(z, np.arange(len(z)) % 5, first_size=1, first_target=0, seed=0)


def test_regressions_remove_what_can_be_predicted_and_invert():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    z, layers, weights, residuals = regressed(np.c_[3 * a, 2 * b, a * b + 0.1 * noise])
    assert residuals[:, 2].std() < 0.3 * z[:, 2].std()
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-10)
    np.testing.assert_allclose(layers.forward(np, weights, residuals), z, atol=1e-10)
    # With one component kept, the regression on two must predict nothing.
    assert np.abs(layers.forward(np, weights, residuals * [1, 0, 0])[:, 2]).mean() < 0.1


def test_independent_columns_get_no_regression():
    assert not regressed(np.random.default_rng(0).normal(size=(500, 9)))[1].layers


def test_the_distance_term_is_the_stress_of_the_code():
    x = np.random.default_rng(0).normal(0, 10, (160, 5)).astype("f4")
    term = Distances(code_size=2)
    state = term.initial_state(DataStatistics(np.ones(5), np.ones(5), np.array([1.0, 1.0, 4.0])))

    def stress(z, clean):
        return float(term(Encoded(tf.constant(z), None, 0, z, 160, {"clean": clean}), state))

    expected = 2 * np.sum((pdist(x[:40, :2]) - pdist(x[:40])) ** 2) / 40**2 / 4
    assert stress(x, x) == pytest.approx(expected, rel=1e-2)
    flat = x * np.array([1, 1, 0, 0, 0], "f4")
    assert stress(flat, flat @ ortho_group.rvs(5, random_state=0).astype("f4")) < 1e-3


def test_a_maps_batch_pairs_each_row_with_a_neighbour():
    x = np.c_[np.arange(2000.0), np.random.default_rng(0).normal(0, 0.1, (2000, 3))]
    batch = Batches(x, code_size=2, neighbours=4).draw(np.random.default_rng(0), 200, 1.0)
    first, second = batch["clean"].reshape(2, 100, 4)[:, : plain_pairs(200), 0]
    assert np.abs(first - second).max() < 6 and first.std() > 400
    assert set(batch["kept"]) == {1, 2, 3}


@pytest.mark.parametrize("group", [1000, 200])
def test_the_search_is_exact_and_stays_close_in_groups(group, monkeypatch):
    monkeypatch.setattr(neighbours, "_GROUP", group)
    x = np.random.default_rng(0).normal(size=(600, 4))
    ranks = cdist(x, x).argsort(axis=1).argsort(axis=1)
    found = np.take_along_axis(ranks, neighbours.nearest_rows(x, 5), axis=1)
    assert found.min() == 1 and (np.diff(found) > 0).all()
    assert found.mean() == pytest.approx(3 * max(1, 600 // group), rel=0.1)
