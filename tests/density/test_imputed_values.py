"""Missing values: their conditionals against SciPy, and fits that have them."""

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
    """The rows with some cells missing at random. Each row keeps at least one."""
    is_missing = np.random.default_rng(seed).random(x.shape) < share
    is_missing[is_missing.all(axis=1), 0] = False
    return np.where(is_missing, np.nan, x)


def rmse(imputed, incomplete, truth):
    return np.sqrt(np.mean((imputed - truth)[np.isnan(incomplete)] ** 2))


@pytest.fixture(scope="module")
def imputer():
    return NeuralPCA(1, missing="impute", max_steps=300, random_state=0).fit(hidden(curved(800)))


def test_a_fits_conditionals_are_the_integrals_of_its_density():
    model = density_only(curved(150) * [1, 10, 1], missing="impute")
    row = np.array([[1.0, np.nan, 0.5]])
    line, step = np.linspace(-300, 300, 30_001, retstep=True)
    joint = np.exp(model.score_samples(np.where(np.isnan(row), line[:, None], row)))
    marginal = joint.sum() * step
    assert model.score_samples(row)[0] == pytest.approx(np.log(marginal), abs=1e-4)

    mean = np.average(line, weights=joint)
    assert model.impute(row)[0, 1] == pytest.approx(mean, abs=1e-2)

    variance = np.average(np.square(line - mean), weights=joint)
    conditional = np.interp(10.0, line, joint) / marginal
    contribution = -2 * np.log(conditional) - np.log(2 * np.pi * variance)
    assert model.contributions([[1.0, 10.0, 0.5]])[0, 1] == pytest.approx(contribution, abs=0.05)


def test_values_are_imputed_along_the_curve_and_nothing_else_changes(imputer):
    truth = curved(400, 1)
    x = hidden(truth, seed=1)
    imputed = imputer.impute(x)
    baseline = KNNImputer().fit(hidden(curved(800))).transform(x)
    assert rmse(imputed, x, truth) < 0.9 * rmse(baseline, x, truth)
    np.testing.assert_array_equal(imputed[~np.isnan(x)], truth[~np.isnan(x)])
    np.testing.assert_allclose(imputer.transform(x), imputer.transform(imputed))
    assert imputer.n_steps_
    assert imputer.reconstruction_error(truth).mean() < 0.05
    errors = np.square(imputer.inverse_transform(imputer.transform(x)) - x)
    np.testing.assert_allclose(imputer.reconstruction_error(x), np.nanmean(errors, axis=1))
    assert not imputer.contributions(x)[np.isnan(x)].any()


def test_imputed_values_stay_within_their_columns_ranges():
    rng = np.random.default_rng(0)
    size = rng.normal(50, 10, 400)
    x = np.column_stack([size, np.maximum(size - 50, 0), size > 60])
    new = np.column_stack([np.linspace(-100, 200, 50), np.full((50, 2), np.nan)])
    for steps in (0, None):
        model = density_only(hidden(x), missing="impute", max_steps=steps)
        imputed = model.impute(new)[:, 1:]
        assert (imputed >= 0).all()
        assert (imputed <= x[:, 1:].max(axis=0)).all()
        assert np.ptp(imputed, axis=0)[1] > 0.9


def test_a_column_that_few_rows_of_a_large_table_have_is_still_imputed():
    x = curved(60_000)
    x[1:, 2] = np.nan
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(x)
    assert (model.impute(x[:50])[:, 2] == x[0, 2]).all()


def test_a_linear_fit_with_missing_values_finds_the_covariance_of_the_complete_rows():
    truth = multivariate_normal(np.zeros(4), np.eye(4) + 3)
    x = truth.rvs(4000, 0)
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(hidden(x, 0.3))
    np.testing.assert_allclose(model.get_covariance(), np.cov(x.T), atol=0.15)
    marginal = multivariate_normal(np.zeros(2), truth.cov[:2, :2]).logpdf([1, 2])
    assert model.score_samples([[1, 2, np.nan, np.nan]])[0] == pytest.approx(marginal, abs=0.05)


def test_a_new_value_in_a_constant_column_does_not_spoil_the_imputed_ones():
    x = np.column_stack([curved(200, seed=0), np.full(200, 0.1)])
    new = np.column_stack([curved(200, seed=1), np.full(200, 0.1)])
    model = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit(hidden(x))
    new[:, 0] = np.nan
    np.testing.assert_allclose(
        model.impute(new + np.eye(4)[3])[:, 0], model.impute(new)[:, 0], atol=1e-3
    )


@pytest.mark.slow
def test_a_saved_model_takes_missing_values_on_every_route(imputer, tmp_path):
    imputer.save(tmp_path / "m")
    served = tf.saved_model.load(str(tmp_path / "m"))
    x = hidden(curved(300, 2))
    x[0] = np.nan
    np.testing.assert_array_equal(load(tmp_path / "m").impute(x), imputer.impute(x))
    np.testing.assert_allclose(served.encode_float64(x)[:, :1], imputer.transform(x), atol=1e-6)
    np.testing.assert_allclose(served.log_prob_float64(x), imputer.score_samples(x), atol=1e-6)
    codes = served.signatures["transform"](x=tf.constant(x, "float32"))["z"]
    np.testing.assert_allclose(codes, imputer.transform(x), atol=1e-3)


def test_a_row_with_nothing_known_gets_the_mean_and_a_probability_of_one(imputer):
    empty = np.full((1, 3), np.nan)
    np.testing.assert_allclose(imputer.impute(empty)[0], curved(800).mean(axis=0), atol=0.15)
    assert imputer.score_samples(empty)[0] == pytest.approx(0, abs=1e-6)


def test_refusals_and_warnings_name_the_row_or_the_column():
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
