"""The map: its search, its layer, its terms, and the fit that `n_neighbors` asks for."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_problem, make_trainer, shaken
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from tfnpca import LinearFallbackWarning, NeuralPCA
from tfnpca._errors import InputError
from tfnpca._fitting.checkpoint import Checkpoints
from tfnpca._fitting.monitor import Monitor, Stopped
from tfnpca._fitting.run import Run
from tfnpca._layers.base import Start
from tfnpca._layers.chart import linear_step
from tfnpca._losses.base import Coded
from tfnpca._losses.mapping import Layout
from tfnpca._model.shortcut import shortcut
from tfnpca._recipes import nearest as search
from tfnpca._recipes.choice import choose_plan
from tfnpca._recipes.coordinates import Coordinates
from tfnpca._recipes.map_batches import Paired
from tfnpca._recipes.map_stage import MapStage, better_map, chart
from tfnpca._recipes.pipeline import fit_model
from tfnpca._recipes.request import Request
from tfnpca._rows import Rows
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._specs import flatten, from_json, mapped, to_json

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


def make_stage(x, **asked):
    problem = make_problem(
        choose_plan(Request(neighbors=5, **asked), x.shape[1:], len(x)), Rows.of(x)
    )
    return MapStage(problem, Coordinates.of(problem), 5, Run())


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


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_shortcut_places_rows_where_the_whole_model_does(model, count):
    short, new = shortcut(model._model, count), clusters(100, 1)[0]
    assert short is not model._model
    np.testing.assert_allclose(short.encode(new), model.transform(new)[:, :count], atol=1e-9)


def test_many_wide_rows_are_mapped_from_few_coordinates_and_still_invert(monkeypatch):
    x, labels = clusters(5500)
    x = np.c_[x, np.random.default_rng(0).normal(0, 0.05, (len(x), 50))]
    fitted, accuracies = NeuralPCA(2, **QUICK).fit(x[:5000]), []
    for z in (fitted.transform(x), PCA(2).fit_transform(x)):
        near = KNeighborsClassifier(5).fit(z[:5000], labels[:5000])
        accuracies.append(near.score(z[5000:], labels[5000:]))
    assert accuracies[0] > 0.95 > 0.8 > accuracies[1]
    assert shortcut(fitted._model, 2).weights[x.dtype]["into"].shape == (60, 32)
    z = fitted.bijector_.inverse(x[5000:]).numpy()
    np.testing.assert_allclose(z[:, :2], fitted.transform(x[5000:]), atol=1e-9)
    np.testing.assert_allclose(fitted.inverse_transform(z), x[5000:], atol=1e-8)
    far = x[5000:] * np.geomspace(1, 1000, 500)[:, None]  # the network's inputs saturate
    for count in (1, 2, 3):
        short, whole = shortcut(fitted._model, count), fitted._model.encode(far)
        np.testing.assert_allclose(short.encode(far), whole[:, :count], atol=1e-7)


def test_ordering_keeps_the_shape_of_a_map_that_is_wider_in_its_second_axis():
    x = clusters(200)[0]
    stage = make_stage(x)
    weights = stage.start["weights"]
    weights["flow"]["0"]["2"]["kernel3"][:, 1] = 0.2
    drawn = stage.objective.flow.normalize(np, weights["flow"], stage._x)[0][:, :2]
    assert drawn[:, 0].std() < 0.7 * drawn[:, 1].std()
    ratios = pdist(stage.model(weights)[0].encode(x)[:, :2]) / pdist(drawn)
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.01)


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
        (np.random.default_rng(0).normal(size=(500, 10)), "of the neighbours against PCA's"),
        (clusters(100)[0][:, :2], "in a plane"),
        (clusters(20)[0], "too few"),
    ],
)
def test_rows_that_pca_maps_as_well_get_pca_with_the_reason(x, reason):
    with pytest.warns(LinearFallbackWarning, match=reason):
        assert not NeuralPCA(2, **QUICK).fit(x).n_steps_


def test_a_batch_too_small_to_repel_is_refused():
    with pytest.raises(InputError, match="at least 16 rows"):
        NeuralPCA(n_neighbors=5, batch_size=4).fit(clusters(100)[0])


@pytest.mark.parametrize(
    ("kept", "error", "chosen"),
    [(2, 1.2, True), (1, 0.5, True), (0.7, 0.2, False), (1.1, 2, False)],
)
def test_neighbours_and_error_both_have_a_say(kept, error, chosen):
    rows = np.random.default_rng(0).uniform(0.2, 0.4, (2, 2, 300))
    assert better_map(rows[0] * [[kept], [1]], rows[1] * [[error], [1]], False) == chosen


def test_a_run_that_is_stopped_after_its_verdict_resumes_to_the_same_map(model, tmp_path):
    class Stopper(Monitor):
        def stepped(self, step, terms):
            self.stop_requested = step == 100

    x, path = clusters(500)[0], tmp_path / "checkpoint.npz"
    request = Request(neighbors=10, steps=200, batch_size=128, seed=model._record.identity["seed"])
    plan = choose_plan(request, (10,), 500)
    with pytest.raises(Stopped):
        fit_model(plan, Rows.of(x), None, Run(monitor=Stopper(), checkpoints=Checkpoints(path, {})))
    run = Run(checkpoints=resumed(path, (), writes=True, imputes=False))
    fit = fit_model(from_json(to_json(plan)), Rows.of(x), None, run)
    np.testing.assert_allclose(fit.model.encode(x), model.transform(x), atol=1e-6)


def test_two_replicas_give_the_same_gradient_as_one(mirrored):
    stage, found = make_stage(clusters(200)[0], batch_size=32), []
    stage.start["weights"] = shaken(stage.start["weights"], 0.02)
    for strategy in (None, mirrored):
        trainer = make_trainer(stage, strategy)
        trainer.step(0, stage.batch(0, trainer), rate=1e-3)
        found.append(
            np.concatenate([*map(np.ravel, flatten(trainer.read("adam", "first")).values())])
        )
    np.testing.assert_allclose(*found, atol=1e-3 * np.abs(found[0]).max())


@pytest.mark.parametrize("width", [1, 2])
def test_the_layers_log_det_is_that_of_its_jacobian_and_it_inverts(width):
    rng, layer = np.random.default_rng(0), chart(width, 5, rows=100)
    w = mapped(np.float64, shaken(layer.init(Start(rng, spread=np.ones(5))), 0.05))
    w["turn"], x = linear_step(rng.normal(size=(width, width))), rng.normal(size=(1, 5))
    z, log_det = layer.normalize(np, w, x)
    jacobian = (layer.normalize(np, w, x + 1e-6 * np.eye(5))[0] - z) / 1e-6
    assert log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)
    np.testing.assert_allclose(layer.generate(np, w, z), x, atol=1e-10)


def test_the_layout_term_is_one_less_the_correlation_of_distances():
    x = np.random.default_rng(0).normal(0, 10, (40, 5)).astype("f4")
    coded = Coded(tf.constant(x), None, 0, x, 40, {"clean": tf.constant(x)})
    distances = [cdist(part[:20], part[20:]).ravel() for part in (x[:, :2], x)]
    assert float(Layout()(coded, {})) == pytest.approx(1 - np.corrcoef(distances)[0, 1], abs=1e-4)


def test_a_batch_pairs_neighbours_that_are_not_twins_and_holds_no_other_rows():
    x = np.repeat(np.arange(100, dtype="f4"), 5)[:, None]
    source = Paired(x, np.ones(1), np.arange(250, 500), np.arange(500) // 5 * 5, 2)
    positions, batch = source.draw(np.random.default_rng(0), 201)
    assert positions.min() >= 250 and np.abs(batch["clean"] - x[positions]).max() <= 2
    assert set(np.abs(x[positions[:100]] - x[positions[100:200]]).ravel()) <= {1, 2}


@pytest.mark.parametrize(("cell", "least"), [(1000, 1), (50, 0.97)])
def test_the_search_finds_what_an_exact_one_does(cell, least, monkeypatch):
    monkeypatch.setattr(search, "_CELL", cell)
    x = np.random.default_rng(0).normal(size=(2000, 4))
    exact, found = NearestNeighbors(n_neighbors=5).fit(x).kneighbors()[1], search.nearest(x, 5)
    assert (exact == found).mean() >= least
    assert (found != np.arange(2000)[:, None]).all()
