"""`NeuralPCA` in the place of scikit-learn's `PCA`."""

import copy
import pickle
import random
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import blobs, curved, tiny_fitter
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tfnpca import NeuralPCA, load

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
NEW = curved(500, seed=1)


def error(model, x):
    return np.mean(np.square(model.inverse_transform(model.transform(x)) - x))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_own_checks():
    results = check_estimator(NeuralPCA(max_steps=20), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("options", [{"n_components": 8}, {"n_components": 0.9, "whiten": True}])
def test_with_no_steps_it_is_pca(options):
    x = load_digits().data
    ours = NeuralPCA(max_steps=0, **options).fit(x)
    theirs = PCA(svd_solver="full", **options).fit(x)
    np.testing.assert_allclose(ours.transform(x), theirs.transform(x), atol=1e-5)
    assert error(ours, x) == pytest.approx(error(theirs, x))
    names = "mean n_components explained_variance explained_variance_ratio singular_values"
    for name in [*names.split(), "noise_variance"]:
        np.testing.assert_allclose(
            getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), 1e-6, 1e-9
        )


def test_with_no_steps_the_density_is_the_gaussians():
    gaussian = multivariate_normal(NEW.mean(0), np.cov(NEW.T, bias=True))
    scores = NeuralPCA(max_steps=0, standardize=True).fit(NEW).score_samples(NEW)
    np.testing.assert_allclose(scores, gaussian.logpdf(NEW), atol=1e-4)


def test_it_beats_pca_on_curved_data_and_knows_by_how_much(trained):
    linear = PCA(1).fit(curved(1000))
    assert error(trained, NEW) < 0.1 * error(linear, NEW)
    assert trained.score(NEW) > PCA().fit(NEW).score(NEW) + 1
    assert trained.held_out_errors_[1] == pytest.approx(error(trained, NEW), rel=0.5)
    assert trained.held_out_linear_errors_[1] == pytest.approx(error(linear, NEW), rel=0.3)
    removed = 1 - error(trained, NEW) / NEW.var(0).mean()
    assert trained.explained_variance_ratio_ == pytest.approx([removed], abs=0.01)
    assert trained.explained_variance_ == pytest.approx(
        trained.transform(curved(1000)).var(), rel=0.01
    )


def test_the_tfp_objects_are_the_same_model(trained):
    z = trained.bijector_.inverse(NEW).numpy()
    np.testing.assert_allclose(z[:, :1], trained.transform(NEW), atol=1e-5)
    np.testing.assert_allclose(trained.inverse_transform(z), NEW, atol=1e-5)
    np.testing.assert_allclose(
        trained.distribution_.log_prob(NEW), trained.score_samples(NEW), atol=1e-4
    )
    assert (np.diff(trained.distribution_.distribution.stddev()) <= 0).all()


def test_samples_repeat_and_lie_on_the_curve(trained):
    samples = trained.sample(500)
    np.testing.assert_array_equal(samples, trained.sample(500))
    assert not np.array_equal(samples, trained.sample(500, random_state=1))
    assert np.median(np.abs(samples["=b"] - (samples.a / 2) ** 2)) < 0.25


def test_rows_far_outside_stay_finite_unlikely_and_invertible(trained):
    far = np.array([[1e3, 0, 0], [0, -1e9, 0], [1e30, 1e30, -1e30]])
    scores = trained.score_samples(far)
    assert np.isfinite(scores).all() and scores.max() < trained.score_samples(NEW).min() - 20
    back = trained.inverse_transform(trained.bijector_.inverse(far).numpy())
    assert (np.abs(back - far).max(1) < 1e-4 * np.abs(far).max(1)).all()


def test_the_density_has_its_gradient_at_its_own_samples(trained):
    density = trained.distribution_
    x = density.sample(3, seed=1)
    step = np.array([0, 1e-6, 0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        log_prob = density.log_prob(x)
    ends = [trained.score_samples(x.numpy() + move) for move in (step, -step)]
    np.testing.assert_allclose(tape.gradient(log_prob, x)[:, 1], np.subtract(*ends) / 2e-6, 1e-3)
    np.testing.assert_allclose(density.copy().log_prob(x), log_prob)
    for other in (trained.bijector_.copy(), copy.deepcopy(trained.bijector_)):
        np.testing.assert_allclose(other.inverse(x), trained.bijector_.inverse(x))
    assert len(density.trainable_variables) > 3
    np.testing.assert_allclose(tf.function(lambda given: given.log_prob(x))(density), log_prob)
    assert trained.bijector_ != NeuralPCA(max_steps=0).fit(NEW).bijector_


@pytest.mark.slow
def test_images_go_in_and_come_back(monkeypatch):
    x = blobs(400, side=6) // 2 + np.random.default_rng(0).integers(0, 16, (400, 6, 6, 1), "u1")
    fitter = tiny_fitter(x, hidden=64, steps=150, components=2)
    monkeypatch.setattr("tfnpca._components.images.fitter.image_fitter", lambda *_: fitter)
    model = NeuralPCA(2, random_state=0).fit(x)
    flat = x.reshape(400, -1)
    assert model.n_steps_ > 0 and error(model, x) < error(PCA(2).fit(flat), flat)
    assert model.sample(3).shape == model.distribution_.sample(3).shape == (3, 6, 6, 1)
    np.testing.assert_allclose(model.inverse_transform(model.bijector_.inverse(x)), x, atol=0.05)
    with pytest.raises(ValueError, match=r"X\[..., None\]"):
        model.fit(x[..., 0])


def test_a_failed_fit_changes_nothing(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    first, second = (pd.DataFrame(NEW, columns=list(names)) for names in ("abc", "xyz"))
    model = NeuralPCA(3, max_steps=0).fit(first)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="n_components"):
        model.fit(second[["x", "y"]])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NeuralPCA, "_set_model", interrupted)
        model.fit(second)
    assert pickle.dumps(model) == before
    assert not hasattr(model.fit(NEW), "feature_names_in_")


def test_tensorflows_objects_are_made_once_for_a_fit_and_are_not_pickled(trained):
    model = copy.copy(trained)
    before = pickle.dumps(model)
    variables = model.bijector_.variables
    assert variables and list(map(id, model.bijector_.variables)) == list(map(id, variables))
    assert pickle.dumps(model) == before
    model.set_params(n_components=None, max_steps=0).fit(NEW)
    np.testing.assert_allclose(model.bijector_.inverse(NEW), model.transform(NEW), atol=1e-8)


def test_a_pickle_names_no_class_of_the_package_but_the_estimator():
    frame = pd.DataFrame(NEW, columns=list("abc")).assign(side=NEW[:, 0] > 0)
    pickled = pickle.dumps(NeuralPCA(categorical="auto", max_steps=0).fit(frame), protocol=0)
    assert re.findall(rb"ctfnpca\S*", pickled) == [b"ctfnpca._estimators.neural_pca"]


def test_plain_arrays_get_the_checks_and_the_codes_that_other_input_gets():
    model = NeuralPCA(2, max_steps=0).fit(NEW)
    for same in (NEW.tolist(), NEW.astype(">f8"), np.asfortranarray(NEW), np.ma.array(NEW)):
        np.testing.assert_allclose(model.transform(same), model.transform(NEW), atol=1e-12)
    for bad, cause in ((NEW[:0], "0 sample"), (NEW[:, :2], "has 2 features"), (NEW[0], "1D array")):
        with pytest.raises(ValueError, match=cause):
            model.transform(bad)
    with pytest.warns(UserWarning, match="valid feature names"):
        model.fit(pd.DataFrame(NEW, columns=list("abc"))).transform(NEW)


def test_mle_follows_standardize():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(500, 2)) @ rng.choice([-1, 1], (2, 8))
    x = (signal + rng.normal(size=(500, 8))) * range(1, 9)
    counts = [NeuralPCA("mle", standardize=s, max_steps=0).fit(x).n_components_ for s in (0, 1)]
    assert counts == [PCA("mle").fit(x).n_components_, 2] and counts[0] > 2


def test_no_random_state_follows_numpys_global_seed():
    model = NeuralPCA(max_steps=0).fit(NEW)
    draws = []
    for seed in (0, 0, 1):
        np.random.seed(seed)
        draws.append(model.sample().tolist())
    assert draws[0] == draws[1] != draws[2]


def test_pickle_and_pandas(trained):
    frame = pd.DataFrame(NEW, columns=trained.feature_names_in_, index=range(7, 507))
    out = pickle.loads(pickle.dumps(trained)).set_output(transform="pandas").transform(frame)
    assert list(out.columns) == ["neuralpca0"] and out.index[0] == 7
    np.testing.assert_array_equal(out, trained.transform(frame))
    with pytest.raises(AttributeError, match="curved"):
        _ = trained.components_


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(NeuralPCA(max_steps=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"neuralpca__n_components": [1, 3]}, cv=3)
    assert search.fit(*load_iris(return_X_y=True)).best_params_ == {"neuralpca__n_components": 3}


@pytest.mark.slow
def test_a_fit_repeats_quietly_and_leaves_global_state_alone(capfd):
    states = random.getstate(), np.random.get_state()[1].tolist()
    x = curved(600)[:, :2]
    model = NeuralPCA(0.99, flow="ffjord", max_steps=200, learning_rate=0.01, random_state=3).fit(x)
    assert capfd.readouterr() == ("", "")
    assert states == (random.getstate(), np.random.get_state()[1].tolist())
    assert model.n_components_ == 1 < PCA(0.99).fit(x).n_components_
    again = clone(model).set_params(verbose=1).fit(x)
    assert "step 200/200" in capfd.readouterr().err
    np.testing.assert_array_equal(again.transform(x), model.transform(x))


def test_a_users_own_bijector_is_trained_as_a_copy_and_saved(tmp_path):
    skew = tf.Variable(np.zeros(2, "f4"))
    x = np.random.default_rng(0).gamma(2, size=(4000, 2)) * [5, 1]
    model = NeuralPCA(
        2, flow=tfp.bijectors.SinhArcsinh(skew), max_steps=200, learning_rate=0.02, random_state=0
    )
    assert model.fit(x).score(x) > NeuralPCA(max_steps=0).fit(x).score(x) + 0.1
    assert not skew.numpy().any() and model.bijector_.bijectors[-3].bijector.skewness.numpy().any()
    model.save(tmp_path / "model")
    for other in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(other.score_samples(x), model.score_samples(x), atol=1e-4)
        np.testing.assert_allclose(other.inverse_transform(other.transform(x)), x, atol=1e-3)


@pytest.mark.slow
def test_scores_stay_finite_where_a_users_flow_overflows():
    x = np.random.default_rng(0).gamma(2, size=(4000, 2)).astype("f4") * np.float32([5, 1])
    flow = tfp.bijectors.SinhArcsinh(
        tf.Variable(np.zeros(2, "f4")), tf.Variable(1.0, trainable=False)
    )
    model = NeuralPCA(2, flow=flow, max_steps=200, learning_rate=0.02, random_state=0).fit(x)
    fitted_flow = model._model.layers[0].flow.bijector  # `bijector_` has only a copy
    fitted_flow.tailweight.assign(0.1)  # x to the tenth power
    far = np.outer([1e6, 1e12, 1e30], [1, 1]).astype("f4")
    for scores in (model.score_samples(far), model.distribution_.log_prob(far).numpy()):
        assert np.isfinite(scores).all() and scores[0] < -1e30 and (np.diff(scores) < 0).all()


def test_a_copy_of_the_distribution_takes_another_bijector_and_logs_nothing(caplog):
    density = NeuralPCA(max_steps=0).fit(NEW).distribution_
    logs = np.array([[25.0, 1, 0]])
    other = density.copy(bijector=tfp.bijectors.Exp()(density.bijector))
    np.testing.assert_allclose(other.log_prob(np.exp(logs)), density.log_prob(logs) - logs.sum())
    assert density.sample(2).shape == (2, 3) and "_parameter_properties" not in caplog.text


@pytest.mark.parametrize("categorical", [None, "auto"])
@pytest.mark.parametrize("kind", [tf.constant, tf.Variable])
def test_it_fits_tensors_and_takes_a_share_in_any_float(kind, categorical):
    model = NeuralPCA(np.float32(0.9), max_steps=0, categorical=categorical).fit(kind(NEW))
    np.testing.assert_allclose(model.transform(NEW), PCA(0.9).fit_transform(NEW), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 4},
        {"n_components": 1.0},
        {"flow": "glow"},
        {"max_steps": -1},
        {"batch_size": 0.5},
        {"learning_rate": 0},
        {"random_state": "a"},
    ],
)
def test_a_wrong_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        NeuralPCA(**options).fit(NEW)
