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
from tfnpca._model.pipeline import fit_model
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


def accuracy(model, k=2):
    (x, y), (new, truth) = clusters(500), clusters(500, 1)
    near = KNeighborsClassifier(5).fit(model.transform(x)[:, :k], y)
    return near.score(model.transform(new)[:, :k], truth)


@pytest.fixture(scope="module")
def model():
    return NeuralPCA(**QUICK).fit(clusters(500)[0])


def test_new_rows_land_in_their_clusters_and_decode_better_than_from_pca(model):
    linear, new = PCA(2).fit(clusters(500)[0]), clusters(500, 1)[0]
    assert accuracy(model) > 0.95 > 0.75 > accuracy(linear)
    ours, theirs = (m.inverse_transform(m.transform(new)[:, :2]) - new for m in (model, linear))
    assert np.mean(ours**2) < 0.5 * np.mean(theirs**2)


def test_the_map_inverts_descends_and_is_saved(model):
    x = clusters(500)[0]
    z = model.transform(x)
    np.testing.assert_allclose(model.inverse_transform(z), x, atol=1e-8)
    np.testing.assert_allclose(model.explained_variance_, z.var(axis=0, ddof=1), rtol=1e-3)
    assert (np.diff(z.var(axis=0)) < 0).all() and np.isfinite(model.score(x))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(x), z)


def test_many_wide_rows_are_mapped_from_few_coordinates_and_still_invert():
    x, labels = clusters(5500)
    x = np.c_[x, np.random.default_rng(0).normal(0, 0.05, (len(x), 50))]
    fitted, accuracies = NeuralPCA(2, **QUICK).fit(x[:5000]), []
    for z in (fitted.transform(x), PCA(2).fit_transform(x)):
        near = KNeighborsClassifier(5).fit(z[:5000], labels[:5000])
        accuracies.append(near.score(z[5000:], labels[5000:]))
    assert accuracies[0] > 0.95 > 0.8 > accuracies[1]
    z = fitted.bijector_.inverse(x[5000:]).numpy()
    np.testing.assert_allclose(z[:, :2], fitted.transform(x[5000:]), atol=1e-9)
    np.testing.assert_allclose(fitted.inverse_transform(z), x[5000:], atol=1e-8)
    far = x[5000:] * np.geomspace(1, 1000, 500)[:, None]  # the network's inputs saturate
    np.testing.assert_allclose(fitted.transform(far), fitted._model.encode(far)[:, :2], atol=1e-7)


def test_one_component_is_a_map_too_and_repeated_rows_do_no_harm():
    x = clusters(500)[0]
    repeated = np.repeat(x, np.r_[500, np.full(499, 3)], axis=0)
    assert accuracy(NeuralPCA(1, **QUICK).fit(repeated), 1) > 0.7 > accuracy(PCA(1).fit(x), 1)


def test_images_with_more_neighbours_than_rows():
    x = np.rint(100 * clusters(300)[0] + 50).reshape(300, 2, 5, 1)
    model = NeuralPCA(3, **QUICK | {"n_neighbors": 1000}).fit(x)
    assert model.n_steps_ and model.transform(x).shape == (300, 3)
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
        assert not NeuralPCA(2, **QUICK).fit(x).n_steps_


def test_a_batch_too_small_to_repel_is_raised():
    assert (
        choose_fitter(FitSettings(neighbors=5, batch_size=4), (10,), 100).schedule.batch_size == 16
    )


@pytest.mark.parametrize("last_step", [70, 150])
def test_a_run_that_is_stopped_in_either_phase_resumes_to_the_same_map(model, tmp_path, last_step):
    class Stopper(Monitor):
        def on_step(self, step, terms):
            self.stop_requested = step == last_step

    x, path = clusters(500)[0], tmp_path / "checkpoint.npz"
    request = FitSettings(
        neighbors=10, steps=200, batch_size=128, seed=model._summary.identity["seed"]
    )
    fitter = choose_fitter(request, (10,), 500)
    with pytest.raises(Stopped):
        fit_model(
            fitter, Rows.of(x), None, Run(monitor=Stopper(), checkpoints=Checkpoints(path, {}))
        )
    run = Run(checkpoints=resumed(path, (), writes=True))
    fit = fit_model(from_json(to_json(fitter)), Rows.of(x), None, run)
    np.testing.assert_allclose(fit.model.encode(x), model.transform(x), atol=1e-6)


def test_two_replicas_give_the_same_gradient_as_one(mirrored):
    stage, found = make_stage(clusters(200)[0], neighbors=5, components=2, batch_size=32), []
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], 0.02)
    for strategy in (None, mirrored):
        trainer = make_trainer(stage, strategy)
        trainer.step(0, stage.batch(0), rate=1e-3)
        found.append(
            np.concatenate([*map(np.ravel, flatten(trainer.read("adam", "first")).values())])
        )
    np.testing.assert_allclose(*found, atol=1e-3 * np.abs(found[0]).max())
