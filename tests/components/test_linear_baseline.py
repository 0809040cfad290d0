"""Linear PCA as a model, and what is measured of any model, beside scikit-learn and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_data, sheet, tiny_fitter
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from tfnpca._components.linear import linear_pca
from tfnpca._components.loadings import slopes
from tfnpca._components.metrics import complete_rows, errors, log_probs
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._core.rows import Rows
from tfnpca._training.run import Run

X = sheet(400)
NEW = sheet(50, seed=1)


def squared_errors(pca, x):
    return np.square(pca.inverse_transform(pca.transform(x)) - x)


@pytest.fixture(scope="module")
def model():
    return linear_pca(Rows.of(X), standardize=False)


def test_the_errors_are_scikit_learns(model):
    expected = [squared_errors(PCA(k).fit(X), NEW).mean(axis=1) for k in (1, 3)]
    np.testing.assert_allclose(errors(model, Rows.of(NEW), [1, 3]).T, expected, rtol=1e-6)


def test_imputed_values_count_in_no_error_and_their_rows_are_not_complete(model):
    imputed = np.zeros(NEW.shape, bool)
    imputed[:10, 2] = True
    rows = replace(Rows.of(NEW), imputed=imputed)
    expected = squared_errors(PCA(2).fit(X), NEW).mean(axis=1, where=~imputed)
    np.testing.assert_allclose(errors(model, rows, [2])[:, 0], expected, rtol=1e-6)
    np.testing.assert_array_equal(complete_rows(rows).take(), NEW[10:])


def test_the_density_is_scipys_gaussian(model):
    gaussian = multivariate_normal(X.mean(axis=0), np.cov(X.T, bias=True))
    log_prob = log_probs(model, Rows.of(NEW), noisy=False)
    np.testing.assert_allclose(log_prob, gaussian.logpdf(NEW), atol=1e-3)


@pytest.mark.parametrize("columns", [60, 600], ids=["from the covariance", "wide"])
def test_new_rows_have_about_the_spread_that_few_rows_predict_outside_their_span(columns):
    x, new = np.split(np.random.default_rng(0).normal(size=(520, columns)), [20])
    model = linear_pca(Rows.of(x), standardize=False)
    outside = model.encode(new)[:, 19:]
    assert np.mean(outside**2) == pytest.approx(np.mean(model.spread[19:] ** 2), rel=0.25)


def test_the_slopes_are_a_linear_regressions_and_stop_where_the_variance_does():
    x = np.c_[X[:, :3], X[:, 0] - X[:, 1]]
    model = linear_pca(Rows.of(x), standardize=False)
    expected = LinearRegression().fit(model.encode(x)[:, :3], x).coef_.T
    np.testing.assert_allclose(slopes(model, Rows.of(x), components=None), expected, atol=1e-6)


def test_the_baseline_has_not_seen_the_validation_rows_and_the_summary_measures_it_on_them():
    data = make_data(tiny_fitter(X), Rows.of(X))
    training = X[~data.is_validation]
    validation = X[data.is_validation]
    assert len(validation) / len(X) == pytest.approx(0.15, abs=0.01)

    summary = summarize(data, Outcome.linear(data), Run()).summary
    assert summary.ks == list(range(9))
    expected = [squared_errors(PCA(k).fit(training), validation).mean() for k in range(1, 8)]
    np.testing.assert_allclose(summary.linear_errors[1:8], expected, rtol=1e-5)
    expected_shares = PCA().fit(X).explained_variance_ratio_
    np.testing.assert_allclose(summary.explained_shares(linear=True), expected_shares, rtol=1e-6)
