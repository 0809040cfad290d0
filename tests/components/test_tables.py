"""The default fit of a table: its components, its validation and its warnings."""

import re
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import autoregressive, curved
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tfnpca import DataWarning, LinearFallbackWarning, NeuralPCA
from tfnpca._training.trainer import Trainer


def all_components(model, x):
    return model.bijector_.inverse(x).numpy()


def error(model, x, k=None):
    """The mean squared error with k components, or with the model's own number."""
    z = model.transform(x) if k is None else all_components(model, x)[:, :k]
    return np.mean(np.square(model.inverse_transform(z) - x))


def surface(count, seed):
    """Two hidden quantities in nine columns. The last is the sum of two others."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, count))
    x = np.stack([2 * a, b, a * b, a**2, np.sin(2 * a), np.cos(2 * b), b**2 / 2, a - b], 1)
    x += rng.normal(0, 0.1, x.shape)
    return np.column_stack([x, x[:, 0] + x[:, 2]])


def gaussian(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 8)) * np.linspace(3, 1, 8)


X = surface(800, seed=0)
NEW = surface(500, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return NeuralPCA(2, max_steps=400, random_state=0).fit(X)


@pytest.fixture(scope="module")
def fitted_for_every_k():
    return NeuralPCA(max_steps=400, random_state=0).fit(X)


# The components


def test_the_error_is_far_below_pcas_and_goes_on_falling_with_k(fitted):
    errors = [error(fitted, NEW, k) for k in range(1, 9)]
    assert errors[0] < error(PCA(1).fit(X), NEW)
    assert errors[1] < 0.2 * error(PCA(2).fit(X), NEW)
    assert (np.diff(np.log(errors)) < 0.01).all()
    assert errors[7] < 1e-20  # the ninth direction has no variance


def test_the_components_are_centred_and_their_variances_descend(fitted):
    z = all_components(fitted, X)
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=1e-5)
    assert (np.diff(z.var(axis=0)) < 0).all()
    assert z[:, 8].var() < 1e-20
    np.testing.assert_allclose(fitted.explained_variance_, z.var(axis=0, ddof=1)[:2], rtol=1e-5)


def test_the_code_has_pcas_signs_and_keeps_the_distances_between_rows(fitted):
    code = fitted.transform(X)
    assert (np.sum(code * PCA(2).fit_transform(X), axis=0) > 0).all()
    in_code = pdist(code)
    in_data = pdist(X)
    assert np.corrcoef(in_code, in_data)[0, 1] > 0.85
    assert 0.8 < in_code.mean() / in_data.mean() < 1.2


def test_the_leading_components_are_those_of_the_whole_bijector(fitted):
    z = all_components(fitted, NEW)[:, :2]
    np.testing.assert_allclose(fitted.transform(NEW), z, atol=1e-11)
    single = fitted.transform(NEW.astype("f4"))
    assert single.dtype == "f4"
    np.testing.assert_allclose(single, z, rtol=0, atol=1e-4)


def test_with_no_k_named_every_k_gains(fitted_for_every_k):
    ratios = [error(fitted_for_every_k, NEW, k) / error(PCA(k).fit(X), NEW) for k in range(1, 8)]
    assert max(ratios) < 1.05
    assert np.median(ratios) < 0.7


def test_the_explained_ratios_add_up_to_what_new_rows_lose(fitted_for_every_k):
    total = NEW.var(axis=0).mean()
    explained = [1 - error(fitted_for_every_k, NEW, k) / total for k in range(1, 10)]
    ratios = fitted_for_every_k.explained_variance_ratio_
    np.testing.assert_allclose(np.cumsum(ratios), explained, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"n_components": 2}, {"n_neighbors": 10}, {}])
def test_one_more_component_never_hurts_on_real_rows_with_outliers(settings):
    digits = scale(np.random.default_rng(0).permutation(load_digits().data))
    x, new = np.split(digits, [1300])
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = NeuralPCA(max_steps=400, random_state=0, **settings).fit(x)
    z = all_components(model, new)
    ks = range(2, 55)
    errors = np.array([np.mean((model.inverse_transform(z[:, :k]) - new) ** 2) for k in ks])
    over_pca = errors / [error(PCA(k).fit(x), new) for k in ks]
    assert over_pca.max() < 1.1
    assert over_pca[:6].mean() < 0.85
    assert (errors[1:] / errors[:-1]).max() < 1.05


@pytest.mark.slow
def test_a_table_with_more_columns_than_rows_trains_inverts_and_scores():
    def table(count, seed):
        mixing = np.random.default_rng(0).normal(size=(9, 300))
        noise = np.random.default_rng(seed).normal(0, 0.05, (count, 300))
        return np.tanh(surface(count, seed) @ mixing / 4) + noise

    x = table(280, seed=2)
    new = table(200, seed=3)
    model = NeuralPCA(2, max_steps=300, random_state=0).fit(x)
    assert error(model, new) < 0.6 * error(PCA(2).fit(x), new)
    assert error(model, new, 300) < 1e-20
    assert (np.diff(all_components(model, x).var(axis=0)) < 1e-12).all()
    assert model.score(new) > NeuralPCA(max_steps=0).fit(x).score(new)


@pytest.mark.parametrize("flow", ["auto", pytest.param("ffjord", marks=pytest.mark.slow)])
def test_whitening_gives_unit_variance_on_integers_with_a_rare_column(flow):
    x = np.rint(curved(600) * 10)
    x[:, 2] = np.arange(600) % 50 == 0
    model = NeuralPCA(1, whiten=True, flow=flow, max_steps=150, learning_rate=0.01, random_state=0)
    assert model.fit(x).n_steps_ > 0
    np.testing.assert_allclose(model.transform(x).std(axis=0, ddof=1), 1, rtol=1e-3)


# What the validation rows accept


@pytest.mark.slow
def test_a_slow_process_is_not_learnt_by_heart():
    x, later = np.split(autoregressive(12_000, memory=0.99), [2000])
    with warnings.catch_warnings(action="ignore", category=LinearFallbackWarning):
        model = NeuralPCA(2, random_state=0).fit(x)
    assert error(model, later) < 1.1 * error(PCA(2).fit(x), later)


@pytest.mark.slow
def test_a_gain_below_the_named_k_is_kept_where_k_itself_has_none():
    def curve_in_a_plane(seed):
        return curved(800, seed) * [1, 1, 0] + 0.01 * gaussian(800, seed)[:, :3]

    x = curve_in_a_plane(0)
    new = curve_in_a_plane(1)
    model = NeuralPCA(2, max_steps=400, random_state=0).fit(x)
    assert error(model, new, 1) < 0.2 * error(PCA(1).fit(x), new)
    assert error(model, new) == pytest.approx(error(PCA(2).fit(x), new), rel=0.02)


@pytest.mark.slow
def test_a_large_gain_at_the_named_k_is_kept_though_one_component_gains_nothing():
    x, new = np.split(make_swiss_roll(1200, noise=0.05, random_state=1)[0], [1000])
    model = NeuralPCA(2, random_state=0).fit(x)
    assert error(model, new) < 0.2 * error(PCA(2).fit(x), new)


@pytest.mark.parametrize(
    "jitter",
    [
        pytest.param(None, id="plain", marks=pytest.mark.slow),
        pytest.param(0, id="duplicates", marks=pytest.mark.slow),
        pytest.param(0.01, id="near-duplicates"),
    ],
)
def test_gaussian_rows_stop_early_and_get_pca_with_the_reason(jitter):
    x = gaussian(1000, 0)
    if jitter is not None:
        x = np.tile(x[:125], (8, 1)) + jitter * gaussian(1000, 1)
    with (
        mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step,
        pytest.warns(LinearFallbackWarning, match="held-out rows.*no clear gain"),
    ):
        model = NeuralPCA(2, random_state=0).fit(x)
    assert model.n_steps_ == 0
    assert step.call_count <= 500
    np.testing.assert_allclose(model.transform(x), PCA(2).fit_transform(x), atol=1e-5)


# What the user is told


@pytest.mark.parametrize(
    ("x", "reason"),
    [(np.tile(X[:30], (10, 1)), "distinct rows are too few"), (X[:, :1] * [1, 2], "on a line")],
)
def test_rows_that_no_training_could_help_get_pca_with_the_reason(x, reason):
    with pytest.warns(LinearFallbackWarning, match=f"{reason}.*p-values are unaffected"):
        NeuralPCA(2).fit(x)


def test_no_steps_or_a_single_column_give_pca_without_a_warning():
    with warnings.catch_warnings(action="error"):
        NeuralPCA(2, max_steps=0).fit(np.column_stack([X, np.ones(800)]))
        NeuralPCA().fit(X[:, :1])


def test_an_outlier_and_a_constant_column_are_named_and_cost_nothing(fitted):
    table = pd.DataFrame(X, columns=list("abcdefghi")).assign(flat=7.0)
    table.loc[41, "c"] = -9999
    with pytest.warns(DataWarning) as caught:
        model = NeuralPCA(2, max_steps=400, random_state=0).fit(table)
    assert "constant in training: 'flat'" in str(caught[0].message)
    assert "-9999 in row 42 of column 'c'" in str(caught[1].message)
    new = pd.DataFrame(NEW, columns=list("abcdefghi")).assign(flat=7.0)
    assert error(model, new) < 1.3 * error(fitted, NEW)


def test_a_notebook_gets_one_bar_that_is_redrawn_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    NeuralPCA(2, max_steps=400, verbose=1, random_state=0).fit(X)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert re.search(r"\r.*\| \d+/400 \[00:\d\d<00:\d\d", shown)


def test_a_second_fit_of_the_same_shape_traces_nothing_and_repeats_the_first(fitted):
    NeuralPCA(2, max_steps=100, random_state=1).fit(surface(700, 2))
    with mock.patch.object(Trainer, "_distributed_step", side_effect=AssertionError):
        again = NeuralPCA(2, max_steps=400, random_state=0).fit(X)
    np.testing.assert_array_equal(again.transform(NEW), fitted.transform(NEW))
