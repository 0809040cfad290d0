"""The p-values of small and wide tables, and above all of the rows that were fitted."""

import pickle
import re

import numpy as np
import pytest
from scipy.stats import kstest
from sklearn.datasets import load_iris

from tfnpca import NeuralPCA, report
from tfnpca._recipes.tables import Tables
from tfnpca._rows import Rows
from tfnpca._twins import twin_groups

pytestmark = pytest.mark.filterwarnings("ignore:The model is linear")


@pytest.fixture
def no_lifting(monkeypatch):
    monkeypatch.setattr(Tables, "components_of", lambda *_: "only the density is tested")


def sheet(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
    return np.tanh(hidden) + rng.normal(0, 0.2, hidden.shape)


def spoiled(columns):
    """Row 5 is scrambled, and row 6 has one wrong cell."""
    x = sheet(80, columns)
    x[5] = np.random.default_rng(0).permutation(x[5])
    x[6, 10] += 8
    return x


@pytest.mark.parametrize("columns", [60, 150, 300])
@pytest.mark.parametrize("steps", [None, 0])
@pytest.mark.parametrize("gaps", [False, True])
def test_the_odd_rows_of_a_small_table_rank_first(no_lifting, columns, steps, gaps):
    x = spoiled(columns)
    if gaps:
        x[:, 11:][np.random.default_rng(1).random((80, columns - 11)) < 0.1] = np.nan
    missing = "impute" if gaps else None
    p = NeuralPCA(2, max_steps=steps, missing=missing, random_state=0).fit(x).p_values(x)
    assert set(np.argsort(p)[:2]) == {5, 6} and p.min() < 0.01 and p[[5, 6]].max() < 0.03
    assert 0.04 < np.mean(p < 0.1) < 0.11  # likely fills flatter a row
    assert gaps or kstest(p, "uniform").statistic < 0.03


def test_a_lifted_wide_model_ranks_them_too_and_its_report_expects_the_true_cell(tmp_path):
    model = NeuralPCA(2, max_steps=100, random_state=0).fit(x := spoiled(300))
    assert model.n_steps_ and set(np.argsort(model.p_values(x))[:2]) == {5, 6}
    page = report(model, x, tmp_path / "r.html").read_text()
    expected = re.search(r"column_11 is \S+, where (\S+) was", page)[1]
    assert float(expected) == pytest.approx(x[6, 10] - 8, abs=0.6)


@pytest.mark.parametrize("columns", [20, 300])
def test_a_fitted_row_is_known_after_rounding_but_not_after_a_change(no_lifting, columns):
    model = NeuralPCA(random_state=0).fit(x := sheet(80, columns) + 20)
    p, model = model.p_values(x), pickle.loads(pickle.dumps(model))
    for same in (x.astype("f4"), x.round(5), x * (1 + 1e-12)):
        np.testing.assert_array_equal(model.p_values(same), p)
    x[:, 3] += 30
    assert model.p_values(x).max() < 0.01


def test_the_smoothing_has_not_seen_the_rows_that_calibrate(no_lifting):
    """With about as many columns as rows, it would widen the pool towards each of them."""
    found = []
    for seed in range(6):
        x = sheet(370, 60, seed) * np.random.default_rng(seed).lognormal(0, 0.4, (370, 1))
        found.append(NeuralPCA(missing="impute", random_state=0).fit(x[:70]).p_values(x[70:]))
    assert 0.02 < np.mean(np.array(found) < 0.05) < 0.08


@pytest.mark.parametrize("count", [20, 30, 50])
def test_a_few_rows_of_one_cluster_are_no_twins_but_copies_are(count):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.unique(load_iris().data, axis=0))[:count]
    assert len(set(twin_groups(Rows.of(x)))) > 0.95 * count
    copies = np.tile(x, (3, 1)) + rng.normal(0, 0.002, (3 * count, 4))
    assert (np.diff(twin_groups(Rows.of(copies)).reshape(3, -1), axis=0) == 0).all()


def test_a_tiny_table_of_clusters_has_a_p_value_for_each_row():
    x = np.random.default_rng(0).permutation(load_iris().data)[:25]
    x[10, 1] += 4
    p = NeuralPCA(random_state=0).fit(x).p_values(x)
    assert p.argmin() == 10 and p[10] < 0.02 and len(set(p)) == 25
