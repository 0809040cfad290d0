"""The rule that accepts a model, and the choice of a checkpoint by it."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tfnpca._components.selection import RowScores, gain, is_validation_step
from tfnpca._components.validation import Comparison, relative_changes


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
    gaining, losing = np.random.default_rng(0).normal([[-0.5], [0.2]], 0.1, (2, 100))
    assert is_accepted(gaining, losing - 0.2)
    assert not is_accepted(gaining, losing)
    assert not is_accepted(np.r_[gaining, np.inf])


def test_a_certain_gain_of_a_thousandth_is_not_worth_a_nonlinear_model():
    assert not is_accepted(np.full(1000, -0.001))
    assert is_accepted(np.full(1000, -0.02))


def test_one_far_row_does_not_overrule_all_the_others():
    changes = np.random.default_rng(0).normal(-0.3, 0.1, 40)
    assert is_accepted(np.r_[changes, 15.0])


def test_a_k_at_which_the_baseline_is_exact_is_not_compared():
    baseline = np.array([[1.0, 1e-30], [3.0, 1e-30]])
    errors = np.array([[1.0, 1e-20], [2.0, 1e-20]])
    np.testing.assert_array_equal(relative_changes(errors, baseline), [[0], [-0.5]])


@pytest.mark.parametrize(
    ("errors", "nats", "noise", "accepted"),
    [
        pytest.param([0.7, 0.7], 1, 0.1, True, id="better"),
        pytest.param([0.7, 0.7], -37, 0.1, False, id="worse density"),
        pytest.param([0.5, 1.2], 1, 0.1, False, id="worse at one k"),
        pytest.param([0.98, 0.98], 0, 0.5, False, id="within the noise"),
        pytest.param([0.7, np.nan], 1, 0.1, False, id="not finite"),
    ],
)
def test_a_checkpoint_must_clearly_beat_pca(errors, nats, noise, accepted):
    rng = np.random.default_rng(0)
    baseline = RowScores(np.ones((50, 2)), np.zeros(50), np.zeros(50))
    log_prob = rng.normal(nats, noise, 50)
    candidate = RowScores(rng.normal(errors, noise, (50, 2)), log_prob, log_prob)
    assert (gain(candidate, baseline, error_weight=5.0, features=4) > 0) == accepted


@pytest.mark.parametrize(
    ("steps", "expected"), [(100, [25, 50, 75, 100]), (10, [3, 5, 8, 10]), (2, [1, 2])]
)
def test_validations_are_evenly_spaced_and_end_with_the_last_step(steps, expected):
    chosen = [step for step in range(1, steps + 1) if is_validation_step(step, steps, 4)]
    assert chosen == expected
