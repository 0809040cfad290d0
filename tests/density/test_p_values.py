"""Alarms come at the rate that the p-values promise, and a fitted table's outliers are found."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import autoregressive, curved, density_only
from scipy.stats import kstest
from sklearn.datasets import load_digits, load_iris

from tfnpca import NeuralPCA, report

pytestmark = pytest.mark.filterwarnings("ignore:The model is linear", "ignore:The model was fitted")


def nonlinear_factors(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
    return np.tanh(latent) + rng.normal(0, 0.2, latent.shape)


def with_anomalies(columns):
    """Row 5 is scrambled, and row 6 has one wrong cell."""
    x = nonlinear_factors(80, columns)
    x[5] = np.random.default_rng(0).permutation(x[5])
    x[6, 10] += 8
    return x


@pytest.mark.parametrize(
    ("rows", "seeds"), [(500, 12), pytest.param(50_000, 1, marks=pytest.mark.slow)]
)
def test_one_independent_row_in_a_hundred_is_flagged(rows, seeds):
    models = (density_only(curved(rows, seed)) for seed in range(seeds))
    p = np.array([model.p_values(curved(10_000, 99)) for model in models])
    assert 0.005 < np.mean(p < 0.01) < 0.015
    assert kstest(p.ravel(), "uniform").statistic < 0.06


def test_later_rows_of_a_process_raise_few_alarms():
    series = (autoregressive(6000, 0.95, seed) for seed in range(6))
    assert np.mean([density_only(x[:2000]).p_values(x[2000:]) < 0.01 for x in series]) < 0.03


def test_repeated_rows_raise_no_more_alarms_than_single_ones():
    x = nonlinear_factors(300, 6)
    p = []
    for third in range(3):
        model = density_only(np.repeat(x[third::3], 6, axis=0))
        p.append(model.p_values(x[(third + 1) % 3 :: 3]))
    assert np.mean(np.array(p) < 0.05) < 0.08


def test_a_table_sorted_by_class_keeps_its_rate_of_alarms():
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(0, 8, (20, 4)), 100, axis=0)
    model = density_only(centres + rng.normal(size=centres.shape))
    assert 0.03 < np.mean(model.p_values(centres + rng.normal(size=centres.shape)) < 0.05) < 0.07


def test_missing_cells_neither_raise_alarms_nor_hide_a_wrong_cell():
    x = nonlinear_factors(2000, 12)
    model = density_only(x[:1000], missing="impute")
    new = x[1000:].copy()
    new[:, 1:][np.random.default_rng(0).random((1000, 11)) < 0.3] = np.nan
    assert 0.01 < np.mean(model.p_values(new) < 0.05) < 0.06
    assert np.mean(model.p_values(new + 4 * np.eye(12)[0]) < 0.05) > 0.95


@pytest.mark.parametrize("rare_rows", [1, 2, 7])
def test_an_unseen_category_is_at_least_as_alarming_as_the_rarest(rare_rows):
    frame = pd.DataFrame(curved(300), columns=list("abc"))
    frame["line"] = ["rare"] * rare_rows + np.resize(["A", "B"], 300 - rare_rows).tolist()
    model = density_only(frame, categorical="auto")
    unseen = model.p_values(frame.assign(line="new"))
    rarest = model.p_values(frame.assign(line="rare"))
    assert (unseen <= rarest).all()
    assert unseen.max() < 0.01


@pytest.mark.parametrize("columns", [60, 150, 300])
@pytest.mark.parametrize("steps", [None, 0])
@pytest.mark.parametrize("has_missing", [False, True])
def test_the_anomalies_of_a_small_table_rank_first(columns, steps, has_missing):
    x = with_anomalies(columns)
    if has_missing:
        x[:, 11:][np.random.default_rng(1).random((80, columns - 11)) < 0.1] = np.nan
    p = density_only(
        x, max_steps=steps, missing="impute" if has_missing else None
    ).held_out_p_values_
    assert set(np.argsort(p)[:2]) == {5, 6}
    assert p.min() < 0.013
    assert p[[5, 6]].max() < 0.03
    assert 0.04 < np.mean(p < 0.1) < 0.15
    assert has_missing or kstest(p, "uniform").statistic < 0.03


@pytest.mark.slow
def test_a_wide_models_report_finds_them_too_and_expects_the_true_cell(tmp_path):
    x = with_anomalies(300)
    model = NeuralPCA(2, max_steps=100, random_state=0).fit(x)
    page = report(model, x, tmp_path / "r.html").read_text()
    expected = re.search(r"column_11 is \S+, where (\S+) was", page)[1]
    assert float(expected) == pytest.approx(x[6, 10] - 8, abs=0.6)


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_fitted_outlier_does_not_vouch_for_itself(rows):
    x = curved(rows)
    x[17] = [0, 3, 0]
    model = density_only(x)
    assert model.p_values(x)[17] < 0.01
    assert model.held_out_p_values_.argmin() == 17
    assert model.contributions(x)[17].argmax() == 1


def test_fitted_rows_of_many_columns_have_uniform_held_out_p_values():
    """A mixture gives the rows that it was fitted on tens of nats more than it gives others."""
    x = load_digits().data[:900]
    x[5] = np.where(np.arange(64) % 2, x[0], x[1])  # every pixel is of a real digit
    p = density_only(x).held_out_p_values_
    assert p[5] < 0.05
    assert kstest(p, "uniform").statistic < 0.02


@pytest.mark.slow
def test_rows_that_the_fit_left_out_have_a_p_value_too():
    x = curved(21_000)
    x[3, 0] = 1e6
    x[4] = np.nan
    p = pickle.loads(pickle.dumps(density_only(x, missing="impute"))).held_out_p_values_
    assert p.argmin() == 3
    assert p[4] > 0.2
    assert kstest(p, "uniform").statistic < 0.01


def test_a_tiny_table_of_clusters_has_a_p_value_for_each_row():
    x = np.random.default_rng(0).permutation(load_iris().data)[:25]
    x[10, 1] += 4
    p = NeuralPCA(random_state=0).fit(x).held_out_p_values_
    assert p.argmin() == 10
    assert p[10] < 0.02
    assert len(set(p)) == 25
