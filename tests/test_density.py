"""A table's density: normalised, sampled as it scores, and the same on every route."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import curved, density_only, sheet, with_kernels
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity

from tfnpca import NeuralPCA, load
from tfnpca._cli.main import main
from tfnpca._layers.pool import Pool, student_constant
from tfnpca._layers.sieved import Sieved
from tfnpca._recipes import pool_choice
from tfnpca._recipes.pool_patches import Patches

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid", "ignore:The model is linear"
)


def test_the_pool_is_scipys_mixture_of_students():
    rng = np.random.default_rng(0)
    colour, centres = np.triu(rng.uniform(0.5, 1, (3, 2, 2))), rng.normal(size=(2, 3, 2))
    dofs, shares = np.array([3.0, 8.0, 3.0]), np.array([0.4, 0.45, 0.15])
    heights = np.log(shares / [1, 3, 3] / np.linalg.det(colour))
    heights += [student_constant(d, 2) for d in dofs]
    scale = np.array([2.0, 2, 1, 0.5])
    w = {"share": shares, "dof": dofs, "log_height": heights, "means": np.ones((1, 2))}
    w |= {"whiten": np.linalg.inv(colour), "centres": centres, "scale": scale}
    w["norms"] = np.square(centres @ w["whiten"][1:]).sum(axis=2)
    pool, x = Pool(0, 0, 2, 3, 2, 3, (3.0, 8.0), 25.0), rng.normal(size=(20, 4))
    u = x / scale
    parts = [(0.4, np.ones(2), 0), *((shares[i] / 3, c, i) for i in (1, 2) for c in centres[i - 1])]
    head = sum(
        s * multivariate_t(m, colour[i].T @ colour[i], dofs[i]).pdf(u[:, :2]) for s, m, i in parts
    )
    expected = head * multivariate_t(np.zeros(2), df=25).pdf(u[:, 2:]) / scale.prod()
    np.testing.assert_allclose(pool.log_prob(np, w, x), np.log(expected))
    draws = pool.draw(np, pool.for_draws(np, w), pool.noise(np, w, rng, (50_000, 4), 1.0)) / scale
    np.testing.assert_allclose(draws.mean(0), [*sum(s * m for s, m, _ in parts), 0, 0], atol=0.03)
    np.testing.assert_allclose(draws[:, 2:].var(0), 25 / 23, rtol=0.03)


@pytest.mark.parametrize("sieved", [False, True])
def test_a_two_dimensional_density_integrates_to_one_and_samples_follow_it(sieved, tmp_path):
    x = curved(600)[:, :2] * 10
    if sieved:  # as one of more columns would be
        with mock.patch.object(pool_choice, "_PLOTTED", -5):
            model = with_kernels(x)
    else:
        model = NeuralPCA(max_steps=100, random_state=0).fit(x)
    assert isinstance(model._model.density, Sieved) == sieved
    edges = np.linspace(-100, 100, 401), np.linspace(-60, 140, 401)
    grid = np.stack(np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij"), -1)
    mass = np.exp(model.score_samples(grid.reshape(-1, 2))).reshape(40, 10, 40, 10).sum((1, 3)) / 4
    assert mass.sum() == pytest.approx(1, abs=0.02 if sieved else 0.005)  # its rate is sampled
    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    count = 60_000
    for x in (
        model.sample(count),
        served.sample(count, [0, 1]),
        model.distribution_.sample(count, 1),
    ):
        found = np.histogram2d(*np.transpose(x), [e[::10] for e in edges])[0] / count
        assert np.abs(found - mass).sum() / 2 < 0.025
    gain = 0.2 if sieved else 0.3
    for cold in (model.sample(5000, temperature=0.3), served.sample(5000, [0, 1], 0.3)):
        assert model.score(np.asarray(cold)) > model.score(model.sample(5000)) + gain


def test_gaussian_rows_lose_almost_nothing_to_the_true_density():
    truth = multivariate_normal(np.zeros(6), np.eye(6) + 0.8)
    x, new = truth.rvs(1500, 0), truth.rvs(3000, 1)
    assert NeuralPCA(max_steps=1, random_state=0).fit(x).score(new) > truth.logpdf(new).mean() - 0.1


def test_scores_are_finite_and_ordered_on_every_route(trained, saved):
    x = np.array([[size, 0, 0] for size in (1e2, 1e6, 1e12, 1e30, 1e39, 1e200, 1.7e308)])
    served, single = (
        tf.saved_model.load(str(saved)),
        tf.constant(np.minimum(x[:5], 3e38), "float32"),
    )
    linear, narrow = (NeuralPCA(max_steps=0).fit(curved(100).astype(d)) for d in ("f8", "f4"))
    for scores in (
        trained.score_samples(x),
        linear.score_samples(x),
        trained.score_samples(single.numpy()),
        trained.distribution_.log_prob(x),
        linear.distribution_.log_prob(x),
        narrow.distribution_.log_prob(single),
        served.log_prob(x),
        served.signatures["log_prob"](x=single)["log_prob"],
    ):
        assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()
    np.testing.assert_allclose(linear.distribution_.log_prob(x), linear.score_samples(x))


@pytest.mark.parametrize("temperature", ["nan", "-1", "1e308"])
def test_a_temperature_out_of_range_is_refused(trained, saved, tmp_path, capsys, temperature):
    with pytest.raises(ValueError, match="temperature must be from 0 to 100"):
        trained.sample(temperature=float(temperature))
    output = tmp_path / "new.csv"
    assert main(["sample", str(saved), f"--output={output}", f"--temperature={temperature}"])
    assert "temperature must be from 0 to 100" in capsys.readouterr().err and not output.exists()


def test_a_wide_tables_density_is_the_same_when_served(tmp_path):
    rng = np.random.default_rng(0)
    x = np.tanh(curved(500) @ rng.normal(size=(3, 110))) + rng.normal(0, 0.1, (500, 110))
    model = NeuralPCA(1, max_steps=100, random_state=0).fit(x[:400])
    model.save(tmp_path / "model")
    served, scores = tf.saved_model.load(str(tmp_path / "model")), model.score_samples(x[400:])
    for found in (served.log_prob(x[400:]), model.distribution_.log_prob(x[400:])):
        np.testing.assert_allclose(found, scores, atol=1e-6)
    pair = model.sample(1000), served.sample(1000, [0, 1]).numpy()
    ours, theirs = (np.median(model.score_samples(samples)) for samples in pair)
    assert ours == pytest.approx(theirs, abs=2)
    np.testing.assert_allclose(
        np.subtract(*np.quantile(pair[0], [0.9, 0.1], axis=0)),
        np.subtract(*np.quantile(x, [0.9, 0.1], axis=0)),
        rtol=0.4,
    )


def test_patches_hold_every_row_and_lie_along_the_data():
    t = np.random.default_rng(0).uniform(0, 30, 1001)
    x = np.c_[np.cos(t), np.sin(t), t / 10]
    centres, scatter = Patches.of(x, np.eye(3))
    np.testing.assert_array_equal(np.unique(centres.reshape(-1, 3), axis=0), np.unique(x, axis=0))
    tangents = np.stack([-centres[..., 1], centres[..., 0], 0.1 + 0 * centres[..., 0]], axis=2)
    cosines = np.abs(np.sum(tangents * np.linalg.eigh(scatter[4])[1][:, None, :, -1], axis=2))
    assert np.median(cosines) > 0.95


def test_kernels_on_a_curved_sheet_are_likelier_than_the_best_round_ones():
    rng = np.random.default_rng(0)
    sheet = np.sin(rng.uniform(-1, 1, (1000, 2)) @ rng.normal(size=(2, 10)) + np.arange(10))
    x, new = np.split(sheet + rng.normal(0, 0.01, sheet.shape), 2)
    best = max(KernelDensity(bandwidth=h).fit(x).score(new) for h in np.geomspace(0.01, 0.3, 12))
    assert with_kernels(x).score(new) > best / len(new) + 3


def test_a_pool_whose_kernels_were_saved_with_shared_centres_scores_the_same():
    with mock.patch("tfnpca._recipes.pool_patches._MAX_PATCHES", 1):
        model, copy = with_kernels(curved(100)), NeuralPCA()
    state = model.__getstate__()
    arrays = state["_model"][1]
    del arrays["layers.density.norms"]
    (arrays["layers.density.centres"],) = arrays["layers.density.centres"]
    copy.__setstate__(state)
    np.testing.assert_array_equal(copy.score_samples(curved(9)), model.score_samples(curved(9)))


def fitted_density(x, *, smoothed=True, **options):
    with mock.patch.object(pool_choice, "_NATS", pool_choice._NATS * smoothed):
        return density_only(x, **options)


@pytest.fixture(scope="module")
def smooth_and_sharp():
    return [fitted_density(sheet(600), smoothed=s, missing="impute") for s in (True, False)]


def test_smoothing_costs_about_its_nats_and_little_in_fills(smooth_and_sharp):
    smooth, sharp = smooth_and_sharp
    new = sheet(2000, 1)
    # The folds may lose 1 nat. The last pool has more rows, so it is sharper and loses a bit more.
    assert 0.4 < sharp.score(new) - smooth.score(new) < 1.3
    gappy = np.where(np.random.default_rng(0).random(new.shape) < 0.2, np.nan, new)
    ours, theirs = (np.linalg.norm(model.impute(gappy) - new) for model in (smooth, sharp))
    assert ours < 1.1 * theirs


def test_a_smoothed_density_integrates_its_gaps_out_and_is_served(smooth_and_sharp, tmp_path):
    model, row, line = smooth_and_sharp[0], sheet(1, 2), np.linspace(-10, 10, 10_001)
    row[0, 3] = np.nan
    density = np.exp(model.score_samples(np.where(np.isnan(row), line[:, None], row)))
    assert model.score_samples(row)[0] == pytest.approx(np.log(density.sum() * 0.002), abs=1e-4)
    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(served.log_prob(row), model.score_samples(row), atol=1e-6)
    np.testing.assert_allclose(served.encode(row), model.transform(row), atol=1e-6)
    np.testing.assert_array_equal(load(tmp_path / "model").impute(row), model.impute(row))


def test_a_smoothed_density_keeps_an_exact_sum_and_beats_a_gaussian():
    x, new = (np.c_[part, part[:, :3].sum(axis=1)] for part in (sheet(600), sheet(600, 1)))
    model = fitted_density(x)
    drawn = model.sample(2000)
    assert np.median(np.abs(drawn[:, :3].sum(axis=1) - drawn[:, -1])) < 1e-3
    assert NeuralPCA(max_steps=0).fit(x).score(new) + 3 < model.score(new)
    assert model.score(new) < fitted_density(x, smoothed=False).score(new) - 0.2


def test_smoothing_ranks_far_rows_below_rows_with_a_rare_value():
    def rows(count, seed, shift=0.0):
        rng = np.random.default_rng(seed)
        rare = rng.exponential(size=(count, 8)) * (rng.random((count, 8)) < 0.5)
        calm = rng.random((count, 1)) < (1 if shift else 0.5)
        return np.c_[rng.normal(shift, 1, (count, 4)), np.where(calm, 0.1, 1) * rare]

    new, normal = np.r_[rows(500, 1), rows(500, 2, shift=2.0)], np.arange(1000) < 500
    smooth, sharp = (
        roc_auc_score(normal, fitted_density(rows(600, 0), smoothed=s).score_samples(new))
        for s in (True, False)
    )
    assert smooth > sharp + 0.03


def test_smoothing_leaves_labels_alone():
    x = pd.DataFrame(sheet(600)).add_prefix("x")
    x["side"] = np.where(x.x0 > 0, "left", "right")
    models = (fitted_density(x, smoothed=s, categorical=["side"]) for s in (True, False))
    smooth, sharp = (
        np.linalg.inv(model._model.weights["density"]["whiten"][0]) for model in models
    )
    extra = np.diag(smooth.T @ smooth - sharp.T @ sharp)
    assert extra[:8].min() > 1e-4 and np.abs(extra[8:]).max() < 1e-9
