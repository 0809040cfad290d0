"""The step: its start, its replicas, its chunks and its guard."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, curved, make_trainer, shake, tiny_config
from sklearn.decomposition import PCA

from tfnpca._config import VARIANTS, make_config
from tfnpca._errors import InputError, TrainingError
from tfnpca._fitting import batches
from tfnpca._fitting.checkpoint import Checkpoints
from tfnpca._fitting.loop import fit
from tfnpca._fitting.monitor import Monitor, Stopped
from tfnpca._fitting.trainer import values_of
from tfnpca._rows import Rows

MULTISCALE = {"recipe": "paper", "levels": 1, "couplings": 1, "blocks": 1, "batch_size": 50}


@pytest.mark.parametrize("flow", ["spline", "ffjord"])
def test_the_untrained_flow_gives_scikit_learns_codes(flow):
    x = curved(300) * [1, 10, 100] + 1000
    codes = make_trainer(x, flow=flow).calibrate(Rows.of(x)).encode(tf.constant(x))
    expected = PCA().fit_transform(x)
    np.testing.assert_allclose(codes / expected.std(0), expected / expected.std(0), atol=2e-3)


def test_the_untrained_image_flow_is_the_identity():
    trainer = make_trainer(blobs(200, channels=3), subspace=8)
    x = next(trainer.batches(0)).clean
    h, log_det = trainer.flow.normalize(x)
    np.testing.assert_allclose(h, x, atol=1e-4)
    np.testing.assert_allclose(log_det, 0, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (curved(200), {"batch_size": 33, "steps": 1000, "spline_couplings": 0}),
        (curved(200), {"recipe": "paper", "flow": "ffjord", "training_solver_steps": 2}),
        (blobs(200), {"subspace": 4, "spline_couplings": 0, "batch_size": 32}),
    ],
    ids=["default", "paper ffjord", "images"],
)
def test_two_replicas_give_the_same_update_as_one(x, settings, mirrored):
    results = []
    for strategy in (None, mirrored):
        trainer = make_trainer(x, strategy, **settings)
        shake(trainer.objective.weights, 0.02)
        terms = trainer.step(0, next(trainer.batches(0)))
        # Adam's first moment is the clipped gradient, and shows its size as the weights cannot.
        count = len(trainer.objective.weights)
        moments = trainer.variables[count + 1 : 2 * count + 1]
        groups = (moments, trainer.objective.state or moments)
        results.append(
            [terms, *(np.concatenate([v.ravel() for v in values_of(g)]) for g in groups)]
        )
    assert results[0][0] == pytest.approx(results[1][0], rel=1e-4)
    for one, two in zip(results[0][1:], results[1][1:], strict=True):
        np.testing.assert_allclose(two, one, atol=1e-3 * np.abs(one).max())


def test_chunked_and_whole_batch_gradients_agree():
    found = []
    for chunk_size in (50, 16):
        trainer = make_trainer(blobs(100, side=4), chunk_size=chunk_size, **MULTISCALE)
        # ActNorm starts from one chunk, so the weights are set afresh.
        for weight in trainer.objective.weights:
            weight.assign(tf.zeros_like(weight))
        shake(trainer.objective.weights, 0.2)
        gradients, _ = tf.function(trainer.objective.gradients, autograph=False)(
            next(trainer.batches(0))
        )
        found.append(np.concatenate([np.ravel(gradient) for gradient in gradients]))
    assert np.mean(np.abs(found[0]) > 1e-6) > 0.5
    np.testing.assert_allclose(found[1], found[0], atol=1e-4 * np.abs(found[0]).max())


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variants_loss_is_its_models_likelihood(variant):
    """With one batch in the data, the frozen statistics are that batch's own."""
    x = curved(64)
    trainer = make_trainer(x, recipe="paper", variant=variant, batch_size=64, spline_couplings=0)
    shake(trainer.objective.weights)
    _, outcome = trainer.objective.gradients(next(trainer.batches(0)))
    model = trainer.calibrate(Rows.of(x))
    assert -np.mean(model.log_prob(tf.constant(x))) / 3 == pytest.approx(
        float(outcome.terms["loss"]), rel=1e-3
    )
    rotation, settings = model.block.rotation, trainer.config
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-10)
    assert np.array_equal(rotation, np.eye(3)) == (settings.rotation == "none")
    assert model.block.base_scale[-1] == (1 if variant in ("baseline", "neural-pca-ig") else 0.005)


def test_a_batch_is_a_function_of_the_seed_and_the_step():
    x = np.arange(300.0).reshape(100, 3)
    first, again, other = (make_trainer(x, seed=seed, batch_size=30) for seed in (0, 0, 1))
    stream = first.batches(0)
    seen = [next(stream) for _ in range(10)]
    for a, b in zip(seen[7], next(again.batches(7)), strict=True):
        np.testing.assert_array_equal(a, b)
    assert not np.array_equal(seen[7].clean, next(other.batches(7)).clean)
    counts = np.unique(np.concatenate([batch.clean[:, 0] for batch in seen]), return_counts=True)[1]
    assert counts.tolist() == [3] * 100  # three whole epochs, though 30 does not divide 100


def test_a_bad_batch_changes_nothing_and_persistent_ones_stop_the_run(monkeypatch, tmp_path):
    class Watcher(Monitor):
        def stepped(self, step, terms):
            losses.append(terms["loss"])

    def poisoned(self, step, *shard):
        batch = clean(self, step, *shard)
        return batch._replace(clean=batch.clean * np.nan) if step == 2 or step >= 5 else batch

    def keep(self, progress, state):
        states[progress.step] = state

    losses, states, clean, x = [], {}, batches.Batches.at, curved(200)
    monkeypatch.setattr(batches.Batches, "at", poisoned)
    monkeypatch.setattr(Checkpoints, "save", keep)
    config = tiny_config(x, steps=1000, spline_couplings=0, refresh_every=1000)
    with pytest.raises(TrainingError, match=r"25 steps in a row.*learning rate"):
        fit(
            Rows.of(x),
            config,
            monitor=Watcher(),
            checkpoints=Checkpoints(tmp_path / "c", interval=0),
        )
    assert np.isfinite(losses[:6]).tolist() == [True, True, False, True, True, False]

    def same(a, b):
        return all(map(np.array_equal, states[a], states[b]))

    assert same(2, 3) and not same(3, 4) and same(5, 30)
    assert all(np.isfinite(value).all() for value in states[30])


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((64,), {"recipe": "paper", "batch_size": 64}, "more rows than the 64 dimensions"),
        ((28, 28, 1), {"recipe": "paper", "batch_size": 1000}, "1024 dimensions"),
        ((3,), {"variant": "baseline"}, "--recipe=paper"),
        ((8, 8, 1), {"flow": "ffjord"}, "for tables"),
        ((64, 64, 3), {}, "limit is 4,096"),
        ((3,), {"components": 4}, "from 1 to 3"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(shape, settings, message):
    with pytest.raises(InputError, match=message):
        make_config(shape, 5000, **settings)


def test_the_shape_terms_give_way_when_the_error_is_above_pcas_and_resume_so(tmp_path):
    class Watcher(Monitor):
        def stepped(self, step, terms):
            rest = terms["nats_per_dimension"] + 25 * terms["error_over_pca"]
            weights[step] = (terms["loss"] - rest) / terms["edges"]
            self.stop_requested = step == 7

        def validated(self, step, values):
            above[step] = max(v for name, v in values.items() if "over_pca" in name) > 1

    weights, above, path = {}, {}, tmp_path / "checkpoint.npz"
    x = np.random.default_rng(0).integers(256, size=(300, 3, 3, 1))  # no flow can beat PCA on noise
    terms = {"edge_weight": 100.0, "neighbour_weight": 0.0, "spectrum_weight": 0.0}
    config = tiny_config(x, steps=32, spline_couplings=0, warmup_steps=0, **terms)
    with pytest.raises(Stopped):
        fit(Rows.of(x), config, monitor=Watcher(), checkpoints=Checkpoints(path))
    resumed = Checkpoints(path, resume=True)
    fit(Rows.of(x), config, monitor=Watcher(), checkpoints=resumed)
    assert above[4] and above[8]
    assert [weights[step] for step in (4, 5, 9)] == pytest.approx([100, 10, 1], rel=1e-3)


def test_a_checkpoint_and_the_gaussian_get_their_covariance_from_the_same_rows(monkeypatch):
    """From all the rows, the Gaussian would be 0.2 nats ahead of an untrained flow here."""

    def gain(candidate, linear, *_):
        lost.append(np.mean(linear.log_prob - candidate.log_prob))
        return 0.0

    lost, x = [], np.random.default_rng(0).normal(size=(40_000, 100))
    monkeypatch.setattr("tfnpca._fitting.loop.gain", gain)
    fit(Rows.of(x), tiny_config(x, steps=1, learning_rate=0.0, spline_couplings=0, components=1))
    assert lost == pytest.approx([0], abs=0.01)
