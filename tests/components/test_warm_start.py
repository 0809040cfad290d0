"""`warm_start=True` goes on from the present model, and keeps each component's place and sign."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, curved, sheet
from sklearn.base import clone
from sklearn.datasets import load_digits

from tfnpca import DataWarning, NeuralPCA, load

pytestmark = pytest.mark.filterwarnings("ignore::tfnpca.DataWarning")


def error(model, x):
    return np.mean((model.inverse_transform(model.transform(x)) - x) ** 2)


def least_correlation(before, after):
    """Of any component with itself."""
    return np.diag(np.corrcoef(before.T, after.T), before.shape[1]).min()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"n_components": 8}, {"n_components": 2, "n_neighbors": 10}])
def test_twice_the_rows_lower_the_error_and_keep_the_components(settings):
    x, new = np.split(np.random.default_rng(0).permutation(load_digits().data), [1400])
    model = NeuralPCA(warm_start=True, max_steps=500, random_state=0, **settings).fit(x[:700])
    before = model.transform(new)
    earlier_error = error(model, new)
    model.set_params(random_state=1).fit(x)
    assert model.n_samples_ > 1390
    assert error(model, new) < earlier_error
    assert least_correlation(before, model.transform(new)) > 0.9


@pytest.mark.slow
def test_a_saved_model_goes_on_and_does_not_hold_the_one_before(tmp_path):
    x = sheet(1200)
    first = NeuralPCA(2, max_steps=300, random_state=0).fit(x[:600])
    first.save(tmp_path / "model")
    warm = load(tmp_path / "model").set_params(warm_start=True, max_steps=100).fit(x)
    cold = clone(warm).fit(x)
    assert error(warm, x) < 0.8 * error(cold, x)
    assert least_correlation(first.transform(x), warm.transform(x)) > 0.9
    assert not any(isinstance(value, NeuralPCA) for value in vars(warm).values())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(warm)).transform(x), warm.transform(x))


def test_linear_pca_keeps_a_sign_that_a_new_fit_would_flip():
    t, noise = np.random.default_rng(0).normal(size=(2, 400, 1))
    x = t * [1.0, -0.99] + 0.01 * noise
    later = t * [0.99, -1.0] + 0.01 * noise
    model = NeuralPCA(1, max_steps=0, warm_start=True).fit(x)
    before = model.transform(x)
    assert least_correlation(before, clone(model).fit(later).transform(x)) < -0.99
    assert least_correlation(before, model.fit(later).transform(x)) > 0.99


def test_a_new_category_is_taken_in():
    table = pd.DataFrame(sheet(1200)).add_prefix("x")
    table["kind"] = np.where(table.x0 > 0, "high", "low")
    table.loc[1100:, "kind"] = "early"  # it sorts first, so every indicator moves
    model = NeuralPCA(2, categorical="auto", warm_start=True, max_steps=300, random_state=0)
    before = model.fit(table[:600]).transform(table[:600])
    assert least_correlation(before, model.fit(table).transform(table[:600])) > 0.9
    with warnings.catch_warnings(action="error", category=DataWarning):
        model.transform(table[1100:])


def test_a_wide_table_goes_on():
    x = np.tanh(sheet(400) @ np.random.default_rng(0).normal(size=(8, 3000)) / 3)
    model = NeuralPCA(2, warm_start=True, max_steps=200, random_state=0)
    before = model.fit(x[:200]).transform(x)
    assert least_correlation(before, model.fit(x).transform(x)) > 0.9
    assert model.n_steps_ > 0


@pytest.mark.slow
def test_a_chosen_flow_goes_on():
    x = curved(1600)
    model = NeuralPCA(1, flow="spline", warm_start=True, max_steps=200, random_state=0)
    before = model.fit(x[:800]).transform(x)
    earlier_score = model.score(x)
    model.set_params(max_steps=40).fit(x)
    assert least_correlation(before, model.transform(x)) > 0.9
    assert model.score(x) > earlier_score - 0.05


@pytest.mark.slow
def test_images_go_on():
    x = blobs(1200, side=6) * np.linspace(0.4, 1, 6)[:, None, None]  # so that no two axes tie
    model = NeuralPCA(2, warm_start=True, max_steps=96, random_state=0)
    before = model.fit(x[:600]).transform(x)
    earlier_error = error(model, x)
    model.fit(x)
    assert least_correlation(before, model.transform(x)) > 0.9
    assert error(model, x) < earlier_error


@pytest.mark.parametrize(
    ("change", "columns", "named"),
    [
        ({"n_components": 2}, 8, "n_components"),
        ({}, 7, "columns"),
        ({"standardize": True}, 8, "standardize"),
    ],
)
def test_another_kind_of_model_is_refused_and_the_old_one_stays(change, columns, named):
    x = sheet(100)
    model = NeuralPCA(1, max_steps=0, warm_start=True).fit(x)
    before = model.transform(x)
    with pytest.raises(ValueError, match=f"warm_start needs the same {named}"):
        model.set_params(**change).fit(x[:, :columns])
    np.testing.assert_array_equal(model.transform(x), before)
