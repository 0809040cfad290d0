"""The default fit for a table: its components, its honesty and its warnings."""

import re
import sys
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import autoregressive, curved, make_data, shaken, tiny_fitter
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tfnpca import DataWarning, LinearFallbackWarning, NeuralPCA
from tfnpca._components.tables.autoencoder import new_flow
from tfnpca._components.tables.finishing import finished
from tfnpca._components.tables.nonlinear import samples
from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows
from tfnpca._io.dataset import seeded_split
from tfnpca._model.shortcut import shortcut
from tfnpca._training.trainer import Trainer


def error(model, x, k=None):
    z = model.transform(x) if k is None else model.bijector_.inverse(x).numpy()[:, :k]
    return np.mean(np.square(model.inverse_transform(z) - x))


def sheet(count, seed):
    """Two hidden quantities in nine columns. The last is the sum of two others."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, count))
    x = np.stack([2 * a, b, a * b, a**2, np.sin(2 * a), np.cos(2 * b), b**2 / 2, a - b], 1)
    x += rng.normal(0, 0.1, x.shape)
    return np.column_stack([x, x[:, 0] + x[:, 2]])


def gaussian(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 8)) * np.linspace(3, 1, 8)


X, NEW = sheet(800, 0), sheet(500, 1)


@pytest.fixture(scope="module")
def fitted():
    return NeuralPCA(2, max_steps=400, random_state=0).fit(X)


def test_the_error_is_far_below_pcas_and_goes_on_falling_with_k(fitted):
    errors = [error(fitted, NEW, k) for k in range(1, 10)]
    assert errors[0] < error(PCA(1).fit(X), NEW) and errors[1] < 0.2 * error(PCA(2).fit(X), NEW)
    assert (np.diff(np.log(errors[:8])) < 0.01).all()
    assert errors[7] < 1e-20  # the ninth direction has no variance


def test_the_components_are_centred_ordered_signed_like_pcas_and_in_the_datas_scale(fitted):
    z, linear = fitted.bijector_.inverse(X).numpy(), PCA(8).fit_transform(X)
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=1e-5)
    assert (np.diff(z.var(axis=0)) < 0).all() and z[:, 8].var() < 1e-20
    np.testing.assert_allclose(fitted.explained_variance_, z.var(axis=0, ddof=1)[:2], rtol=1e-5)
    assert (np.sum(z * linear[:, :1], axis=0)[0] > 0) and np.sum(z[:, 1] * linear[:, 1]) > 0
    ours, theirs = pdist(z[:, :2]), pdist(X)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.85 and 0.8 < ours.mean() / theirs.mean() < 1.2


def test_the_leading_components_are_those_of_the_whole_bijector(fitted):
    z = fitted.bijector_.inverse(NEW).numpy()[:, :2]
    np.testing.assert_allclose(fitted.transform(NEW), z, atol=1e-11)
    single = fitted.transform(NEW.astype("f4"))
    assert single.dtype == "f4" and np.abs(single - z).max() < 1e-4


@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_shortcut_is_exact_even_far_from_zero(fitted, offset):
    frame = fitted._model.scaler
    model = replace(fitted._model, frame=replace(frame, offset=frame.offset + offset))
    x = (NEW + offset).astype("f4")
    assert shortcut(model, 3) is model
    for count in (1, 2):
        short = shortcut(model, count)
        assert short is not model
        np.testing.assert_allclose(
            short.encode(x)[:, :count], model.encode(x.astype(float))[:, :count], atol=1e-4
        )


def test_a_second_fit_of_the_same_shape_traces_nothing_and_repeats_the_first(fitted):
    NeuralPCA(2, max_steps=100, random_state=1).fit(sheet(700, 2))
    with mock.patch.object(Trainer, "_distributed_step", side_effect=AssertionError):
        again = NeuralPCA(2, max_steps=400, random_state=0).fit(X)
    np.testing.assert_array_equal(again.transform(NEW), fitted.transform(NEW))


def test_with_no_k_named_every_k_gains():
    model = NeuralPCA(max_steps=400, random_state=0).fit(X)
    ratios = [error(model, NEW, k) / error(PCA(k).fit(X), NEW) for k in range(1, 8)]
    assert max(ratios) < 1.05 and np.median(ratios) < 0.7, ratios


@pytest.mark.parametrize("settings", [{"n_components": 2}, {"n_neighbors": 10}, {}])
def test_one_more_component_never_hurts_on_real_rows_with_outliers(settings):
    digits = scale(np.random.default_rng(0).permutation(load_digits().data))
    x, new = digits[:1300], digits[1300:]
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = NeuralPCA(max_steps=400, random_state=0, **settings).fit(x)
    z = model.bijector_.inverse(new).numpy()
    errors = np.array(
        [np.mean((model.inverse_transform(z[:, :k]) - new) ** 2) for k in range(2, 55)]
    )
    linear = np.array([error(PCA(k).fit(x), new) for k in range(2, 55)])
    assert (errors / linear).max() < 1.1 and (errors / linear)[:6].mean() < 0.85
    assert (errors[1:] / errors[:-1]).max() < 1.05


def test_beyond_the_coordinates_that_it_reads_even_an_untrained_flow_cannot_lose_to_pca():
    fitter = tiny_fitter(X, components=1)
    data = make_data(fitter, Rows.of(X))
    flow = new_flow(data.linear, data.eigenvalues, rank=8, named=1, unread=0.3, seed=0)
    wild = flow.with_weights(shaken(flow.weights, 0.3))
    model = finished(samples(data, wild, 8)[1], wild, seed=0).model
    z = model.encode(X)
    ours = {k: np.mean((model.decode(z[:, :k]) - X) ** 2) for k in range(1, 8)}
    ratios = {k: ours[k] / error(PCA(k).fit(X), X) for k in ours}
    assert 1 < flow.width < 6 and ratios[1] > 1.5
    assert all(ratios[k] < 1.001 for k in range(flow.width, 8)), ratios


def test_the_explained_ratios_add_up_to_what_new_rows_lose():
    model = NeuralPCA(max_steps=400, random_state=0).fit(X)
    explained = [1 - error(model, NEW, k) / NEW.var(axis=0).mean() for k in range(1, 10)]
    np.testing.assert_allclose(np.cumsum(model.explained_variance_ratio_), explained, atol=0.05)


def test_a_slow_process_is_not_learnt_by_heart():
    x, later = np.split(autoregressive(12_000, memory=0.99), [2000])
    with warnings.catch_warnings(action="ignore", category=LinearFallbackWarning):
        model = NeuralPCA(2, random_state=0).fit(x)
    assert error(model, later) < 1.1 * error(PCA(2).fit(x), later)


def test_a_gain_below_the_named_k_is_kept_where_k_itself_has_none():
    x, new = (curved(800, seed) * [1, 1, 0] + gaussian(800, seed)[:, :3] * 0.01 for seed in (0, 1))
    model = NeuralPCA(2, max_steps=400, random_state=0).fit(x)
    assert error(model, new, 1) < 0.2 * error(PCA(1).fit(x), new)
    assert error(model, new) == pytest.approx(error(PCA(2).fit(x), new), rel=0.02)


@pytest.mark.parametrize("jitter", [None, 0, 0.01], ids=["plain", "repeated", "nearly repeated"])
def test_gaussian_rows_stop_early_and_get_pca_with_the_reason(jitter):
    x = gaussian(1000, 0)
    if jitter is not None:
        x = np.tile(x[:125], (8, 1)) + jitter * gaussian(1000, 1)
    with (
        mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step,
        pytest.warns(LinearFallbackWarning, match="held-out rows.*no clear gain"),
    ):
        model = NeuralPCA(2, random_state=0).fit(x)
    assert model.n_steps_ == 0 and step.call_count <= 500
    np.testing.assert_allclose(model.transform(x), PCA(2).fit_transform(x), atol=1e-5)


def test_too_few_rows_say_so_and_no_steps_say_nothing():
    with pytest.warns(LinearFallbackWarning, match="distinct rows are too few"):
        NeuralPCA(2).fit(np.tile(X[:30], (10, 1)))
    with warnings.catch_warnings(action="error"):
        NeuralPCA(2, max_steps=0).fit(np.column_stack([X, np.ones(800)]))


@pytest.mark.parametrize("jitter", [0, 1e-6, 0.01])
@pytest.mark.parametrize("columns", [3, 40])
def test_twins_stay_on_one_side_of_the_test_split(jitter, columns):
    rng = np.random.default_rng(0)
    origin = rng.permutation(np.arange(1000) % 250)
    x = rng.normal(size=(250, columns))[origin] + jitter * rng.normal(size=(1000, columns))
    train, test = seeded_split(x)
    assert 180 <= len(test) <= 200 and not set(origin[train.index]) & set(origin[test.index])
    assert len(set(duplicate_groups(Rows.of(x)))) > 220


def test_rows_without_twins_keep_the_split_of_earlier_releases():
    x = np.random.default_rng(0).normal(size=(500, 20))
    expected = np.sort(np.random.default_rng(0).permutation(500)[:100])
    np.testing.assert_array_equal(seeded_split(x)[1].index, expected)


def test_a_wild_cell_and_a_constant_column_are_named_and_cost_nothing(fitted):
    frame = pd.DataFrame(X, columns=list("abcdefghi")).assign(flat=7.0)
    frame.loc[41, "c"] = -9999
    with pytest.warns(DataWarning) as caught:
        model = NeuralPCA(2, max_steps=400, random_state=0).fit(frame)
    assert "constant in training: 'flat'" in str(caught[0].message)
    assert "-9999 in row 42 of column 'c'" in str(caught[1].message)
    new = pd.DataFrame(NEW, columns=list("abcdefghi")).assign(flat=7.0)
    assert error(model, new) < 1.3 * error(fitted, NEW)


@pytest.mark.parametrize("flow", ["auto", "ffjord"])
def test_whitening_gives_unit_variance_on_integers_with_a_rare_column(flow):
    x = np.rint(curved(600) * 10)
    x[:, 2] = np.arange(600) % 50 == 0
    options = {"n_components": 1, "max_steps": 150, "learning_rate": 0.01, "random_state": 0}
    model = NeuralPCA(whiten=True, flow=flow, **options).fit(x)
    assert model.n_steps_ > 0
    np.testing.assert_allclose(model.transform(x).std(axis=0, ddof=1), 1, rtol=1e-3)


def test_a_wide_table_with_few_rows_trains_inverts_and_scores():
    def wide(count, seed):
        mixed = np.tanh(sheet(count, seed) @ np.random.default_rng(0).normal(size=(9, 300)) / 4)
        return mixed + np.random.default_rng(seed).normal(0, 0.05, (count, 300))

    x, new = wide(280, 2), wide(200, 3)
    model = NeuralPCA(2, max_steps=300, random_state=0).fit(x)
    assert error(model, new) < 0.6 * error(PCA(2).fit(x), new) and error(model, new, 300) < 1e-20
    assert (np.diff(model.bijector_.inverse(x).numpy().var(axis=0)) < 1e-12).all()
    assert model.score(new) > NeuralPCA(max_steps=0).fit(x).score(new)


def test_a_large_gain_at_the_named_k_is_kept_though_one_component_gains_nothing():
    x, new = np.split(make_swiss_roll(1200, noise=0.05, random_state=1)[0], [1000])
    model = NeuralPCA(2, random_state=0).fit(x)
    assert error(model, new) < 0.2 * error(PCA(2).fit(x), new)


def test_a_notebook_gets_one_bar_that_is_redrawn_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    NeuralPCA(2, max_steps=400, verbose=1, random_state=0).fit(X)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1 and re.search(r"\r.*\| \d+/400 \[00:\d\d<00:\d\d", shown)
