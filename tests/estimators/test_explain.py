"""Loadings, p-values, contributions, and the choice of k."""

import numpy as np
import pytest
from helpers import blobs, curved
from scipy.stats import kstest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tfnpca import NeuralPCA, rank_score

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid")


def low_rank(count, seed=0):
    mix = np.random.default_rng(0).normal(size=(3, 8))
    rng = np.random.default_rng(seed + 1)
    return rng.normal(size=(count, 3)) @ mix + rng.normal(0, 0.3, (count, 8))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_linear_model_has_pcas_attributes(standardize):
    x = low_rank(300)
    scaler = StandardScaler(with_std=standardize).fit(x)
    model = NeuralPCA(3, standardize=standardize, max_steps=0).fit(x)
    plain = scaler.transform(x)
    exact = PCA(3).fit(plain)
    np.testing.assert_allclose(model.scale_, scaler.scale_ if standardize else 1)
    for ours in (model.loadings_, model.components_):
        np.testing.assert_allclose(ours, exact.components_, atol=1e-9)
    np.testing.assert_allclose(model.get_covariance(), exact.get_covariance(), atol=1e-9)
    np.testing.assert_allclose(model.get_precision(), exact.get_precision(), atol=1e-7)
    misses = np.square(exact.inverse_transform(exact.transform(plain)) - plain)
    np.testing.assert_allclose(model.reconstruction_error(x), misses.mean(axis=1))
    expected = exact.score(plain) - np.log(model.scale_).sum() - 0.3
    assert rank_score(model, x) == pytest.approx(expected, abs=1e-3)
    assert set(exact.get_params()) <= set(model.get_params())


def test_curved_loadings_are_regression_slopes_and_directions_are_refused(trained):
    x = curved(1000)
    slopes = np.polyfit(trained.transform(x)[:, 0], x, 1)[:1]
    np.testing.assert_allclose(trained.loadings_, slopes, atol=1e-9)
    for name in ("components_", "get_covariance", "get_precision"):
        with pytest.raises(AttributeError, match="loadings_"):
            getattr(trained, name)()


def test_p_values_of_new_and_of_fitted_rows_are_uniform(trained):
    linear = NeuralPCA(max_steps=0).fit(low_rank(8000))
    for p in (
        trained.p_values(curved(4000, 5)),
        trained.held_out_p_values_,
        linear.p_values(low_rank(4000, 1)),
    ):
        assert kstest(p, "uniform").statistic < 0.07 and 0.002 < np.mean(p < 0.01) < 0.025
    far = trained.p_values([[0, size, 0] for size in (2, 10, 1e3, 1e300)])
    assert far[0] < 1e-3 and (np.diff(far) <= 0).all() and far[-1] > 0


@pytest.mark.filterwarnings("ignore:The model is linear")
def test_a_row_that_is_repeated_far_from_the_others_is_not_rare():
    x = np.vstack([curved(400), np.tile([0.0, 3, 0], (100, 1))])
    assert NeuralPCA(max_steps=1, random_state=0).fit(x).p_values([[0, 3, 0]])[0] > 0.19


def test_a_small_bias_contributes_most_where_a_gaussian_cannot_see_it(trained):
    x = curved(300, 6) + np.array([0, 1, 0])
    linear = NeuralPCA(max_steps=0).fit(curved(1000))
    ours, theirs = (np.mean(m.contributions(x).argmax(axis=1) == 1) for m in (trained, linear))
    assert ours > 0.8 > 0.6 > theirs
    assert 0.5 < trained.contributions(curved(500, 7)).mean() < 1.5
    assert np.isfinite(trained.contributions([[1e300, 0, 0]])).all()


def test_a_grid_search_finds_the_rank():
    search = GridSearchCV(NeuralPCA(max_steps=0), {"n_components": range(1, 9)}, scoring=rank_score)
    assert search.fit(low_rank(300)).best_params_ == {"n_components": 3}


def test_the_scorer_takes_a_pipeline_that_ends_in_the_estimator():
    x = low_rank(300)
    pipeline = make_pipeline(StandardScaler(), NeuralPCA(3, max_steps=0)).fit(x)
    expected = make_pipeline(StandardScaler(), PCA(3)).fit(x).score(x) - 0.3
    assert rank_score(pipeline, x) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="takes a NeuralPCA, got StandardScaler"):
        rank_score(pipeline[:1], x)


@pytest.mark.slow
def test_the_scorer_finds_a_curves_one_dimension(trained):
    x = curved(1000)
    new = curved(500, 8)
    baselines = (NeuralPCA(k, max_steps=300 * (k == 2), random_state=0).fit(x) for k in (1, 2, 3))
    assert rank_score(trained, new) > max(rank_score(baseline, new) for baseline in baselines)


def test_images_are_explained_pixel_by_pixel():
    x = blobs(300)
    model = NeuralPCA(4, max_steps=0).fit(x)
    new = blobs(5, seed=1)
    new[:, 0, 3] = 255
    assert (model.contributions(new).argmax(axis=1) == 3).all() and model.loadings_.shape == (4, 64)
    drawn = model.sample(50, snap=True)
    assert (drawn == drawn.round()).all() and (drawn >= x.min(axis=0)).all()
