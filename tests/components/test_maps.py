"""The fit that `n_neighbors` asks for."""

import pickle

import numpy as np
import pytest
from helpers import make_stage, make_trainer, shaken
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from tfnpca import LinearFallbackWarning, NeuralPCA
from tfnpca._components.choice import choose_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._core.rows import Rows
from tfnpca._core.specs import flatten, from_json, to_json
from tfnpca._core.splitting import Split
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Monitor, Stopped
from tfnpca._training.run import Run

QUICK = {"n_neighbors": 10, "max_steps": 200, "batch_size": 128, "random_state": 0}


def clusters(count, seed=0):
    """Ten clusters, one on each axis. Any plane shows most of them on top of each other."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(10, size=count)
    return np.eye(10)[labels] + rng.normal(0, 0.12, (count, 10)), labels


X, LABELS = clusters(500)
NEW, NEW_LABELS = clusters(500, seed=1)


def accuracy(model, k=2):
    """Of a nearest-neighbour classifier on the first k components."""
    classifier = KNeighborsClassifier(5).fit(model.transform(X)[:, :k], LABELS)
    return classifier.score(model.transform(NEW)[:, :k], NEW_LABELS)


def error(model):
    return np.mean((model.inverse_transform(model.transform(NEW)[:, :2]) - NEW) ** 2)


@pytest.fixture(scope="module")
def model():
    return NeuralPCA(**QUICK).fit(X)


def test_new_rows_land_in_their_clusters_and_decode_better_than_from_pca(model):
    linear = PCA(2).fit(X)
    assert accuracy(model) > 0.95
    assert accuracy(linear) < 0.75
    assert error(model) < 0.5 * error(linear)


def test_the_map_inverts_descends_and_is_saved(model):
    z = model.transform(X)
    np.testing.assert_allclose(model.inverse_transform(z), X, atol=1e-8)
    np.testing.assert_allclose(model.explained_variance_, z.var(axis=0, ddof=1), rtol=1e-3)
    assert (np.diff(z.var(axis=0)) < 0).all()
    assert np.isfinite(model.score(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), z)


@pytest.mark.slow
def test_many_wide_rows_are_mapped_from_few_coordinates_and_still_invert():
    x, labels = clusters(5500)
    x = np.c_[x, np.random.default_rng(0).normal(0, 0.05, (len(x), 50))]
    new = x[5000:]
    fitted = NeuralPCA(2, **QUICK).fit(x[:5000])

    def accuracy_of(z):
        return KNeighborsClassifier(5).fit(z[:5000], labels[:5000]).score(z[5000:], labels[5000:])

    assert accuracy_of(fitted.transform(x)) > 0.95
    assert accuracy_of(PCA(2).fit_transform(x)) < 0.8
    z = fitted.bijector_.inverse(new).numpy()
    np.testing.assert_allclose(z[:, :2], fitted.transform(new), atol=1e-9)
    np.testing.assert_allclose(fitted.inverse_transform(z), new, atol=1e-8)
    far = new * np.geomspace(1, 1000, 500)[:, None]  # the network's inputs saturate
    np.testing.assert_allclose(fitted.transform(far), fitted._model.encode(far)[:, :2], atol=1e-7)


@pytest.mark.slow
def test_one_component_is_a_map_too_and_duplicates_do_no_harm():
    repeated = np.repeat(X, np.r_[500, np.full(499, 3)], axis=0)
    assert accuracy(NeuralPCA(1, **QUICK).fit(repeated), k=1) > 0.7
    assert accuracy(PCA(1).fit(X), k=1) < 0.7


def test_images_with_more_neighbors_than_rows():
    x = np.rint(100 * clusters(300)[0] + 50).reshape(300, 2, 5, 1)
    model = NeuralPCA(3, **QUICK | {"n_neighbors": 1000}).fit(x)
    assert model.n_steps_ > 0
    assert model.transform(x).shape == (300, 3)
    back = model.inverse_transform(model.bijector_.inverse(x.astype("f4")).numpy())
    np.testing.assert_allclose(back, x, atol=0.05)


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (
            np.random.default_rng(0).normal(size=(500, 4)) * [9, 6, 0.2, 0.1],
            "the map had .* no clear gain",
        ),
        (clusters(100)[0][:, :2], "in a plane"),
        (clusters(20)[0], "too few"),
    ],
)
def test_rows_that_pca_maps_as_well_get_pca_with_the_reason(x, reason):
    with pytest.warns(LinearFallbackWarning, match=reason):
        assert NeuralPCA(2, **QUICK).fit(x).n_steps_ == 0


def test_a_run_that_is_stopped_in_each_phase_resumes_to_the_same_map(tmp_path):
    class Stopper(Monitor):
        def on_step(self, step, terms):
            self.stop_requested = step in (70, 150)  # the search takes 120 steps

    rows = Rows.of(X)
    split = Split.of(rows, seed=0)
    fitter = choose_fitter(FitSettings(neighbors=10, steps=200, batch_size=128), (10,), len(X))
    unbroken = fitter.fit(rows, split, Run())
    assert unbroken.summary.kept_step == 200

    path = tmp_path / "checkpoint.npz"
    checkpoints = Checkpoints(path, {})
    for _ in range(2):
        with pytest.raises(Stopped):
            fitter.fit(rows, split, Run(monitor=Stopper(), checkpoints=checkpoints))
        checkpoints = resumed(path, (), writes=True)
        fitter = from_json(to_json(fitter))
    fit = fitter.fit(rows, split, Run(checkpoints=checkpoints))
    np.testing.assert_allclose(fit.model.encode(X), unbroken.model.encode(X), atol=1e-6)


@pytest.mark.slow
def test_two_replicas_give_the_same_gradient_as_one(mirrored):
    stage = make_stage(clusters(200)[0], neighbors=5, components=2, batch_size=32)
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], 0.02)

    def first_moment(strategy):
        trainer = make_trainer(stage, strategy)
        trainer.step(0, stage.batch(0), rate=1e-3)
        moments = flatten(trainer.read("adam", "first")).values()
        return np.concatenate([np.ravel(moment) for moment in moments])

    expected = first_moment(None)
    np.testing.assert_allclose(first_moment(mirrored), expected, atol=1e-3 * np.abs(expected).max())
