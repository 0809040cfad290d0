"""Missing cells: their conditionals against SciPy, and fits that have them."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import curved, density_only
from scipy.stats import multivariate_normal
from sklearn.impute import KNNImputer

from tfnpca import DataWarning, NeuralPCA, load

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid")


def hidden(x, share=0.2, seed=0):
    gaps = np.random.default_rng(seed).random(x.shape) < share
    gaps[gaps.all(axis=1), 0] = False
    return np.where(gaps, np.nan, x)


def rmse(filled, gappy, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(gappy)] ** 2))


@pytest.fixture(scope="module")
def gappy():
    return NeuralPCA(1, missing="impute", max_steps=300, random_state=0).fit(hidden(curved(800)))


def test_a_fits_conditionals_are_the_integrals_of_its_density():
    model = density_only(curved(150) * [1, 10, 1], missing="impute")
    row, line = np.array([[1.0, np.nan, 0.5]]), np.linspace(-300, 300, 30_001)
    density = np.exp(model.score_samples(np.where(np.isnan(row), line[:, None], row))) * 0.02
    mean = line @ density / density.sum()
    assert model.score_samples(row)[0] == pytest.approx(np.log(density.sum()), abs=1e-4)
    assert model.impute(row)[0, 1] == pytest.approx(mean, abs=1e-2)
    variance = np.square(line - mean) @ density / density.sum()
    blame = -2 * np.log(density[15_500] / 0.02 / density.sum()) - np.log(2 * np.pi * variance)
    assert model.contributions([[1.0, 10.0, 0.5]])[0, 1] == pytest.approx(blame, abs=0.05)


def test_gaps_are_filled_along_the_curve_and_nothing_else_changes(gappy):
    truth = curved(400, 1)
    x = hidden(truth, seed=1)
    filled, baseline = gappy.impute(x), KNNImputer().fit(hidden(curved(800))).transform(x)
    assert rmse(filled, x, truth) < 0.9 * rmse(baseline, x, truth)
    np.testing.assert_array_equal(filled[~np.isnan(x)], truth[~np.isnan(x)])
    np.testing.assert_allclose(gappy.transform(x), gappy.transform(filled))
    assert gappy.n_steps_ and gappy.reconstruction_error(truth).mean() < 0.05
    misses = np.square(gappy.inverse_transform(gappy.transform(x)) - x)
    np.testing.assert_allclose(gappy.reconstruction_error(x), np.nanmean(misses, axis=1))
    assert not gappy.contributions(x)[np.isnan(x)].any()


def test_imputed_values_stay_within_their_columns_ranges():
    rng = np.random.default_rng(0)
    size = rng.normal(50, 10, 400)
    x = np.column_stack([size, np.maximum(size - 50, 0), size > 60])
    new = np.column_stack([np.linspace(-100, 200, 50), np.full((50, 2), np.nan)])
    for steps in (0, None):
        model = density_only(hidden(x), missing="impute", max_steps=steps)
        filled = model.impute(new)[:, 1:]
        assert (filled >= 0).all() and (filled <= x[:, 1:].max(axis=0)).all()
        assert np.ptp(filled, axis=0)[1] > 0.9


def test_a_column_that_few_rows_of_a_large_table_have_is_still_imputed():
    x = curved(60_000)
    x[1:, 2] = np.nan
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(x)
    assert (model.impute(x[:50])[:, 2] == x[0, 2]).all()


def test_a_linear_fit_with_gaps_finds_the_covariance_of_the_whole_rows():
    truth = multivariate_normal(np.zeros(4), np.eye(4) + 3)
    x = truth.rvs(4000, 0)
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(hidden(x, 0.3))
    np.testing.assert_allclose(model.get_covariance(), np.cov(x.T), atol=0.15)
    marginal = multivariate_normal(np.zeros(2), truth.cov[:2, :2]).logpdf([1, 2])
    assert model.score_samples([[1, 2, np.nan, np.nan]])[0] == pytest.approx(marginal, abs=0.05)


def test_a_new_value_in_a_constant_column_does_not_spoil_the_fills():
    x, new = (np.column_stack([curved(200, seed), np.full(200, 0.1)]) for seed in (0, 1))
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(hidden(x))
    new[:, 0] = np.nan
    np.testing.assert_allclose(
        model.impute(new + np.eye(4)[3])[:, 0], model.impute(new)[:, 0], atol=1e-3
    )


def test_a_saved_model_takes_gaps_on_every_route(gappy, tmp_path):
    gappy.save(tmp_path / "m")
    x, served = hidden(curved(300, 2)), tf.saved_model.load(str(tmp_path / "m"))
    x[0] = np.nan
    np.testing.assert_array_equal(load(tmp_path / "m").impute(x), gappy.impute(x))
    np.testing.assert_allclose(served.encode_float64(x)[:, :1], gappy.transform(x), atol=1e-6)
    np.testing.assert_allclose(served.log_prob_float64(x), gappy.score_samples(x), atol=1e-6)
    found = served.signatures["transform"](x=tf.constant(x, "float32"))["z"]
    np.testing.assert_allclose(found, gappy.transform(x), atol=1e-3)


def test_nothing_known_and_refusals_name_their_place(gappy):
    empty = np.full((1, 3), np.nan)
    np.testing.assert_allclose(gappy.impute(empty)[0], curved(800).mean(axis=0), atol=0.15)
    assert gappy.score_samples(empty)[0] == pytest.approx(0, abs=1e-6)
    frame = pd.DataFrame(curved(50), columns=list("abc"))
    frame.loc[6, "b"] = np.nan
    with pytest.raises(ValueError, match=r"NaN, in row 7 of column 'b'.*missing=\"impute\""):
        NeuralPCA().fit(frame)
    linear = NeuralPCA(missing="impute", max_steps=0)
    with pytest.warns(DataWarning, match=r"no known cell.*'c'"):
        assert linear.fit(frame.assign(c=np.nan)).n_features_in_ == 2
    with pytest.raises(ValueError, match="infinity, in row 1 of column 'a'"):
        linear.fit(frame.assign(a=np.inf))
    frame.loc[9] = np.nan
    with pytest.warns(DataWarning, match="leaves them out: 10"):
        assert linear.fit(frame).n_samples_ == 49
