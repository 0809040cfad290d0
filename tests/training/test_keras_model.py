"""`NeuralPCAFlow`, as a TFP user meets it."""

import json
import shutil
import socket
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import ROOT, blobs, curved, finish, sheet, start
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tfnpca import NeuralPCAFlow, load
from tfnpca._training.losses.base import LossTerm
from tfnpca._training.losses.likelihood import Likelihood
from tfnpca._training.variants import VARIANTS
from tfnpca.bijectors import BatchNormBijector, PCABijector
from tfnpca.flows import ffjord_flow, image_flow, spline_flow

tfb = tfp.bijectors
tfd = tfp.distributions
TABLE, NEW = np.split(scale(sheet(3000)).astype("f4"), [2048])
CURVE, NEW_CURVE = np.split(scale(curved(1500)[:, :2]).astype("f4"), [1024])
ENDLESS = tf.data.Dataset.from_tensors(CURVE).repeat()
small_flow = partial(spline_flow, couplings=2, hidden=16, seed=0)


def fitted(flow, x, epochs=1, rate=1e-2, batch_size=128, **options):
    model = NeuralPCAFlow(flow, x.shape[1:], **options)
    model.compile(optimizer=keras.optimizers.Adam(rate))
    model.fit(x, epochs=epochs, batch_size=batch_size, shuffle=False, verbose=0)
    return model


def shake(flow):
    rng = np.random.default_rng(0)
    for variable in flow.trainable_variables:
        variable.assign_add(rng.normal(0, 0.1, variable.shape).astype("f4"))
    return flow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    dataset = tf.data.Dataset.from_tensor_slices(TABLE).shuffle(2048, seed=0).batch(128)
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = NeuralPCAFlow(small_flow(8, hidden=32), event_shape=(8,))
        model.compile(optimizer=keras.optimizers.Adam(1e-2))
    callbacks = [keras.callbacks.TensorBoard(logs)]
    model.fit(dataset, epochs=20, validation_data=NEW, callbacks=callbacks, verbose=0)
    assert list(logs.glob("validation/events*"))
    return model


def test_it_beats_a_gaussian_and_validates_with_the_statistics_that_it_keeps(model):
    nats = float(tf.reduce_mean(model.log_prob(NEW)))
    assert nats > PCA().fit(TABLE).score(NEW) + 3
    assert model.history.history["val_loss"][-1] == pytest.approx(-nats / 8, abs=1e-4)


def test_the_components_are_uncorrelated_and_descend_with_no_further_call(model):
    distribution = model.distribution
    z = model.encode(TABLE).numpy()
    kinds = [type(part) for part in distribution.bijector.bijectors]
    assert distribution.bijector.bijectors[0] is model.flow
    assert kinds[1:] == [BatchNormBijector, PCABijector]
    assert isinstance(distribution.distribution, tfd.MultivariateNormalDiag)
    sigma = distribution.distribution.stddev().numpy()
    assert (np.diff(sigma) < 0).all()
    np.testing.assert_allclose(np.cov(z.T / sigma[:, None], bias=True), np.eye(8), atol=2e-3)
    np.testing.assert_allclose(model.decode(z), TABLE, atol=1e-3)
    np.testing.assert_allclose(model.decode(z[:5, :2]), model.decode(z[:5] * (np.arange(8) < 2)))


def test_a_rows_score_does_not_depend_on_its_batch_and_is_that_of_autodiff(model):
    x = tf.constant(NEW[0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        z = model.encode(x)
    log_det = np.linalg.slogdet(tape.jacobian(z, x)).logabsdet
    expected = model.distribution.distribution.log_prob(z) + log_det
    for log_prob in (model.log_prob(x), model.log_prob(NEW[:1])[0], model.log_prob(NEW)[0]):
        assert float(log_prob) == pytest.approx(float(expected), abs=2e-3)


def test_it_saves_as_keras_and_exports_a_saved_model(model, tmp_path):
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.log_prob(NEW), model.log_prob(NEW))
    assert int(loaded.optimizer.iterations) == 20 * 16

    model.export(tmp_path / "saved")
    served = tf.saved_model.load(str(tmp_path / "saved"))
    np.testing.assert_allclose(served.log_prob(NEW), model.log_prob(NEW), atol=5e-3)
    np.testing.assert_allclose(served.decode(served.encode(NEW)), NEW, atol=1e-3)
    ours, theirs = (np.asarray(m.sample(2000, [0, 1])).std(axis=0) for m in (model, served))
    np.testing.assert_allclose(ours, theirs, atol=0.1)


@pytest.mark.parametrize("place", ["example", "notes", "notes/notes.txt"])
def test_an_export_replaces_no_estimator_and_no_other_file(model, tmp_path, place):
    shutil.copytree(ROOT / "saved_models/example", tmp_path / "example")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="will not be replaced"):
        model.export(tmp_path / place)
    assert (tmp_path / "notes/notes.txt").read_text() == "mine"
    assert load(tmp_path / "example").n_steps_ > 0


@pytest.mark.slow
def test_an_export_replaces_an_earlier_one_whole_or_not_at_all(model, tmp_path, monkeypatch):
    def fail_halfway(module, folder, *_):
        Path(folder, "saved_model.pb").write_bytes(b"half")
        raise OSError("No space left on device")

    folder = tmp_path / "saved"
    earlier = tf.Module()
    earlier.mark = tf.Variable(7)
    tf.saved_model.save(earlier, str(folder))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(tf.saved_model, "save", fail_halfway)
        model.export(folder)
    assert int(tf.saved_model.load(str(folder)).mark) == 7
    model.export(folder)
    served = tf.saved_model.load(str(folder))
    np.testing.assert_allclose(served.log_prob(NEW), model.log_prob(NEW), atol=5e-3)


@pytest.mark.slow
def test_a_chain_of_splines_and_ffjord_beats_a_gaussian_and_saves(tmp_path):
    flow = tfb.Chain([small_flow(2), ffjord_flow(2, hidden=8, training_steps=3, steps=6, seed=0)])
    model = fitted(flow, CURVE, epochs=25, base_scale=[1, 0.3])
    assert np.mean(model.log_prob(NEW_CURVE)) > PCA().fit(CURVE).score(NEW_CURVE) + 0.5
    assert all(part.trainable_variables[-1].numpy().any() for part in flow.bijectors)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.encode(NEW_CURVE), model.encode(NEW_CURVE))


@pytest.mark.slow
def test_the_reconstruction_term_puts_the_curve_in_the_first_component():
    model = fitted(small_flow(2), CURVE, 40, reconstruction=5, components=1, base_scale=[1, 0.3])
    pca = PCA(1).fit(CURVE)
    linear = np.mean((pca.inverse_transform(pca.transform(CURVE)) - CURVE) ** 2)
    error = np.mean((model.decode(model.encode(CURVE)[:, :1]) - CURVE) ** 2)
    assert error < 0.2 * linear
    logs = model.evaluate(CURVE, verbose=0, return_dict=True)
    assert logs["error_over_pca"] == pytest.approx(error / linear, rel=1e-2)
    assert logs["loss"] == pytest.approx(logs["nats_per_dimension"] + 5 * error / linear, abs=1e-2)


@pytest.mark.slow
def test_one_and_two_replicas_end_with_the_same_weights_and_log_the_same_loss(mirrored):
    """The last batch is uneven, and every gradient is clipped."""
    dataset = tf.data.Dataset.from_tensor_slices(CURVE[:301]).batch(64)
    results = []
    for strategy in (tf.distribute.get_strategy(), mirrored):
        with strategy.scope():
            model = NeuralPCAFlow(small_flow(2, couplings=1), (2,), base_scale=[1, 0.3])
            model.compile(optimizer=keras.optimizers.SGD(0.1, global_clipnorm=0.2))
        history = model.fit(dataset, epochs=2, validation_data=dataset, verbose=0).history
        results.append([*history.values(), *model.get_weights()])
    assert model.flow.trainable_variables[-1].numpy().any()
    for alone, shared in zip(*results, strict=True):
        np.testing.assert_allclose(shared, alone, atol=1e-4)


WORKER = """
import json, keras, numpy as np, tensorflow as tf, tfnpca
from tests.helpers import curved
strategy = tf.distribute.MultiWorkerMirroredStrategy()
read = set()
x = curved(256).astype("f4")

def row(index):
    read.add(int(index))
    return x[index]

def shard(context):
    indices = tf.data.Dataset.range(256).shard(2, context.input_pipeline_id)
    rows = indices.map(lambda i: tf.ensure_shape(tf.numpy_function(row, [i], "float32"), [3]))
    return rows.batch(context.get_per_replica_batch_size(64))

with strategy.scope():
    model = tfnpca.NeuralPCAFlow(tfnpca.flows.spline_flow(3, couplings=1, hidden=4), (3,))
    model.compile(optimizer=keras.optimizers.Adam(1e-2))
history = model.fit(strategy.distribute_datasets_from_function(shard), epochs=2, verbose=0)
z = model.encode(x).numpy()
print(json.dumps([sorted(read), history.history["loss"], z.tolist()]))
"""


@pytest.mark.slow
def test_two_workers_each_read_only_their_shard_and_end_with_one_model():
    with socket.socket() as first, socket.socket() as second:
        for port in (first, second):
            port.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (first, second)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1))
    envs = ({"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"} for config in configs)
    workers = [start("-c", WORKER, env=env) for env in envs]
    try:
        outputs = [json.loads(finish(worker)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    read, losses, codes = zip(*outputs, strict=True)
    assert read == (list(range(0, 256, 2)), list(range(1, 256, 2)))
    assert losses[0] == losses[1] and codes[0] == codes[1]
    np.testing.assert_allclose(np.corrcoef(np.transpose(codes[0])), np.eye(3), atol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variants_loss_is_the_likelihood_of_its_batch(variant):
    flow = tfb.SinhArcsinh(tf.Variable([0.3, -0.2]))
    model = fitted(flow, CURVE[:128], rate=0.0, variant=variant)
    sigma = [1, 1] if variant in ("baseline", "neural-pca-ig") else [1, 0.005]
    trained_on = tfd.TransformedDistribution(
        tfd.MultivariateNormalDiag(scale_diag=np.float32(sigma)), model.distribution.bijector
    )
    expected = -np.mean(trained_on.log_prob(CURVE[:128])) / 2
    assert model.history.history["loss"][0] == pytest.approx(expected, rel=1e-3)
    _, norm, pca = model.distribution.bijector.bijectors
    assert np.any(tf.convert_to_tensor(norm.mean)) == ("bn" in variant or "pca" in variant)
    is_turned = not np.array_equal(tf.convert_to_tensor(pca.rotation), np.eye(2))
    assert is_turned == (variant.endswith("-r") or "pca" in variant)


@pytest.mark.slow
def test_an_image_flow_trains_in_chunks_as_it_does_whole_and_saves(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, (40, 4, 4, 1))
    x = (blobs(40, side=4) / 128 + noise).astype("f4")

    def fitted_in_chunks(chunk_size):
        flow = image_flow((4, 4, 1), levels=1, couplings=1, hidden=4, blocks=1, seed=0)
        return fitted(shake(flow), x, batch_size=40, rate=1e-3, chunk_size=chunk_size)

    whole = fitted_in_chunks(None)
    chunked = fitted_in_chunks(16)
    np.testing.assert_allclose(chunked.log_prob(x), whole.log_prob(x), atol=0.05)
    assert whole.predict(x, verbose=0).shape == (40, 16) and whole.sample(2).shape == (2, 4, 4, 1)
    np.testing.assert_allclose(whole.decode(whole.encode(x)), x, atol=1e-3)
    whole.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "m.keras")(x), whole(x))


def test_the_statistics_follow_weights_that_a_callback_restores_and_an_endless_dataset():
    class Spoil(keras.callbacks.Callback):
        def on_train_end(self, logs=None):
            skew.assign([1.0, -1.0])

    skew = tf.Variable([0.0, 0.0])
    model = NeuralPCAFlow(tfb.SinhArcsinh(skew), (2,))
    model.compile(optimizer="adam")
    labelled = tf.data.Dataset.from_tensor_slices((CURVE[:1000], np.zeros(1000))).batch(100)
    model.fit(labelled.repeat(), steps_per_epoch=2, callbacks=[Spoil()], verbose=0)
    np.testing.assert_allclose(np.corrcoef(model(CURVE[:1000]).numpy().T), np.eye(2), atol=1e-4)


def test_a_last_batch_that_is_too_small_is_skipped_and_only_such_batches_are_refused():
    def loss(rows, batch_size):
        flow = tfb.SinhArcsinh(tf.Variable(tf.zeros(8)))
        return fitted(flow, TABLE[:rows], rate=0.0, batch_size=batch_size).history.history["loss"]

    assert loss(131, 64) == pytest.approx(loss(128, 64))
    with pytest.raises(ValueError, match="No batch had the 9 rows"):
        loss(128, 8)


def test_an_autoregressive_networks_masks_hold_through_training():
    network = tfb.AutoregressiveNetwork(2, [2], hidden_units=[8], activation="tanh")
    model = fitted(tfb.MaskedAutoregressiveFlow(network), CURVE, epochs=3)
    np.testing.assert_allclose(model.decode(model.encode(CURVE)), CURVE, atol=1e-3)


@pytest.mark.slow
def test_a_flow_of_tfps_own_exports_but_says_that_keras_cannot_save_it(tmp_path):
    model = fitted(tfb.Chain([tfb.SinhArcsinh(tf.Variable([0.1, 0.2])), small_flow(2)]), CURVE)
    with pytest.raises(NotImplementedError, match=r"has a SinhArcsinh\. Use save_weights"):
        model.save(tmp_path / "m.keras")
    model.export(tmp_path / "saved")
    served = tf.saved_model.load(str(tmp_path / "saved"))
    np.testing.assert_allclose(served.log_prob(CURVE), model.log_prob(CURVE), 1e-3, 1e-3)


@pytest.mark.parametrize("is_chained", [False, True])
def test_a_float64_flow_trains_applies_and_exports(is_chained, tmp_path):
    skewness = tf.Variable(np.zeros(2))
    flow = tfb.SinhArcsinh(skewness)
    model = fitted(tfb.Chain([flow, tfb.Identity()]) if is_chained else flow, CURVE)
    assert skewness.numpy().all()
    np.testing.assert_allclose(model.decode(model.encode(CURVE)), CURVE, atol=1e-3)
    assert model.sample(3).shape == (3, 2)
    assert any(variable is skewness for variable in model.distribution.trainable_variables)

    # With BatchNorm and the rotation, the density is the Gaussian that fits the flow's outputs.
    x = CURVE.astype(float)
    h = flow.inverse(x).numpy()
    gaussian = multivariate_normal(h.mean(axis=0), np.cov(h.T, bias=True))
    expected = gaussian.logpdf(h) + flow.inverse_log_det_jacobian(x, 1)
    np.testing.assert_allclose(model.log_prob(CURVE), expected, atol=1e-2)
    if not is_chained:
        model.export(tmp_path / "saved")
        served = tf.saved_model.load(str(tmp_path / "saved"))
        np.testing.assert_allclose(served.log_prob(CURVE), expected, atol=1e-2)


def test_decode_takes_a_width_that_a_graph_does_not_know():
    model = NeuralPCAFlow(small_flow(2), (2,))
    model.calibrate(CURVE)
    decode = tf.function(model.decode, input_signature=[tf.TensorSpec([None, None])])
    for z in (CURVE[:5, :1], CURVE[:5]):
        np.testing.assert_allclose(decode(z), model.decode(z), atol=1e-5)


class Drawing(LossTerm):
    name = "first"

    def draw(self, rng, size):
        return {self.name: rng.random(size).astype("f4")}

    def __call__(self, encoded, state):
        return encoded.batch[self.name]


class AlsoDrawing(Drawing):
    name = "second"


def test_further_terms_draw_independently_and_need_no_linear_pca(monkeypatch):
    terms = (Likelihood(), Drawing(), AlsoDrawing())
    monkeypatch.setattr("tfnpca.keras_model.loss_terms", lambda *_: terms)
    monkeypatch.delattr(NeuralPCAFlow, "_measure_linear_pca")
    logs = fitted(tfb.Identity(), CURVE).history.history
    assert logs["first"] != logs["second"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NeuralPCAFlow(small_flow(3), (2,)), r"rows of shape \(3,\), not \(2,\)"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), variant="best"), "variant must be one of"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), base_scale=[1, 2]), "never rise"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), components=3), "from 1 to 2"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), components=0), "from 1 to 2"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), components=1.5), "a whole number"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), reconstruction=np.nan), "must be finite"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), chunk_size=-1), "chunk_size must be"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,), base_scale=[np.inf, 1]), "base_scale must"),
        (lambda: NeuralPCAFlow(tfb.Identity(), (0,)), "features must be"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).fit(CURVE, validation_split=1.5), "below 1"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).fit(CURVE, validation_split=-0.1), "least 0"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).calibrate(iter([])), "from_generator"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).calibrate(TABLE), "Is the dataset batched"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).calibrate(ENDLESS), "has no end"),
        (lambda: NeuralPCAFlow(small_flow(2), (2,)).decode(TABLE), "z has 8 components"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
