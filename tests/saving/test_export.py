"""The saved folder: what it serves, and how it fails."""

import copy
import errno
import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, curved, finish, make_stage, make_trainer, shaken, start
from sklearn.decomposition import PCA

from tfnpca import BatchNormBijector, NeuralPCA, PCABijector, load
from tfnpca._layers.density import Gaussian
from tfnpca._model.model import Model
from tfnpca._saving.saved_model import export
from training.train import main

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
X = curved(300, seed=2)
ALONE = """
import sys, numpy as np, tensorflow as tf
model, x = tf.saved_model.load(sys.argv[1]), np.load(sys.argv[2])
x32, serve = x.astype("f4"), model.signatures
z = model.encode(x32)
np.savez(sys.argv[3], z=z, z64=model.encode_float64(x),
    one=model.encode(x32[5:6]), none=model.encode(x32[:0]),
    many=model.encode(np.tile(x32, (3, 1))),
    back=model.decode(z), cut=model.decode(z[:, :1]), log_prob=model.log_prob(x32),
    sample=model.sample(8, [0, 1]), again=model.sample(8, [0, 1]), other=model.sample(8, [0, 2]),
    served_z=serve["encode"](x=x32)["z"], served_cut=serve["decode"](z=z[:, :1])["x"],
    served_log_prob=serve["log_prob"](x=x32)["log_prob"],
    served_sample=serve["sample"](count=8, seed=tf.constant([0, 1]))["x"])
assert not {"tfnpca", "tensorflow_probability"} & set(sys.modules)
"""


def test_tensorflow_alone_serves_the_same_model(trained, saved, tmp_path):
    np.save(tmp_path / "x.npy", X)
    _, err = finish(start("-c", ALONE, saved, tmp_path / "x.npy", tmp_path / "out.npz"))
    assert "custom gradients" not in err
    out, codes = np.load(tmp_path / "out.npz"), trained.transform(X)
    assert (out["z"].dtype, out["z64"].dtype, out["none"].shape) == ("f4", "f8", (0, 3))
    for name, expected in [
        ("z", trained.bijector_.inverse(X)),
        ("z64", out["z"]),
        ("one", out["z"][5:6]),
        ("many", np.tile(out["z"], (3, 1))),
        ("back", X),
        ("cut", trained.inverse_transform(codes)),
        ("log_prob", trained.score_samples(X)),
        *((f"served_{name}", out[name]) for name in ("z", "cut", "log_prob", "sample")),
    ]:
        np.testing.assert_allclose(out[name], expected, atol=1e-3, err_msg=name)
    assert np.array_equal(out["sample"], out["again"]) and not np.array_equal(
        out["sample"], out["other"]
    )


def test_load_gives_the_estimator_back_without_pickle(trained, saved, monkeypatch):
    for name in ("load", "loads"):
        monkeypatch.delattr("pickle." + name)
    copy = load(saved)
    monkeypatch.undo()
    np.testing.assert_array_equal(copy.transform(X), trained.transform(X))
    assert copy.get_params() == trained.get_params()
    assert list(copy.feature_names_in_) == list(trained.feature_names_in_)
    assert copy.held_out_errors_ == trained.held_out_errors_


def test_float64_tables_are_centred_before_any_cast(tmp_path):
    x = X * 1e-3 + 1e9
    model = NeuralPCA(max_steps=0).fit(x)
    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(served.encode(x), model.transform(x), atol=1e-8)
    np.testing.assert_allclose(served.decode(served.encode(x)) - x, 0, atol=1e-6)


@pytest.mark.parametrize("bijector", [BatchNormBijector, PCABijector])
def test_the_saved_model_and_the_distribution_run_the_public_bijectors(bijector, tmp_path):
    model = NeuralPCA(max_steps=0).fit(X)
    with mock.patch.object(bijector, "_inverse", lambda _, y: y * np.nan):
        model.save(tmp_path / "model")
        assert np.all(model.distribution_.log_prob(X) < -1e30)
    served = tf.saved_model.load(str(tmp_path / "model"))
    assert np.isnan(served.encode(X)).all() and np.all(served.log_prob(X) < -1e30)


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: truncate(f / "weights.npz"), "weights.npz is truncated"),
        (lambda f: truncate(f / "saved_model.pb"), "saved_model.pb is truncated"),
        (lambda f: truncate(f / "manifest.json"), "manifest.json is not whole"),
        (lambda f: shutil.rmtree(f / "variables"), "is missing"),
        (lambda f: edit_manifest(f, format_version=99), "newer format 99"),
        (lambda f: edit_manifest(f, layers=[]), "has been edited"),
        (lambda f: edit_manifest(f, parameters={"whiten": True}), "has been edited"),
        (lambda f: edit_manifest(f, format_version=2), "has been edited"),
        (lambda f: (f / "manifest.json").unlink(), "not a tfnpca model"),
        (shutil.rmtree, "no model folder"),
        (lambda f: shutil.rmtree(f) or f.touch(), "It is a file"),
    ],
)
def test_a_damaged_model_gets_a_clear_error(saved, tmp_path, damage, message):
    folder = shutil.copytree(saved, tmp_path / "model")
    damage(folder)
    with pytest.raises(ValueError, match=message):
        load(folder)


@pytest.mark.parametrize("name", ["kind", "a_later_setting"])
def test_a_pickle_with_an_unknown_name_gets_a_clear_error(trained, name):
    state = trained.__getstate__()
    state["_model"][0]["layers"][0][name] = "Later"
    with pytest.raises(ValueError, match="pickled model is damaged, or from a newer release"):
        NeuralPCA().__setstate__(state)


def test_saving_never_destroys_anything_by_accident(saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "model")
    linear = NeuralPCA(max_steps=0).fit(X)
    with pytest.raises(ValueError, match="overwrite=True"):
        linear.save(folder)
    with pytest.raises(ValueError, match="not a tfnpca model"):
        linear.save(tmp_path, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"would delete notes\.txt"):
        linear.save(folder, overwrite=True)
    (folder / "notes.txt").unlink()

    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space.*{folder}"):
        patch.setattr(np, "savez", full_disk)
        linear.save(folder, overwrite=True)
    assert load(folder).n_steps_ > 0 and list(tmp_path.iterdir()) == [folder]
    linear.save(folder, overwrite=True)
    assert load(folder).n_steps_ == 0 and list(tmp_path.iterdir()) == [folder]


def test_a_mount_point_is_refused_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path)
    monkeypatch.setattr("tfnpca._cli.jobs.fit.train", None)
    assert main(["--dataset=digits", f"--output={tmp_path}"]) == 1
    assert "mount point" in capsys.readouterr().err


def test_a_model_that_a_killed_save_moved_aside_still_opens_and_is_protected(saved, tmp_path):
    shutil.copytree(saved, tmp_path / ".previous-model")
    model = load(tmp_path / "model")
    assert model.n_steps_ > 0
    with pytest.raises(ValueError, match="already holds a model"):
        model.save(tmp_path / "model")


@pytest.mark.slow
def test_large_colour_images_take_a_step_and_invert_from_the_export(tmp_path):
    grain = np.random.default_rng(0).integers(0, 64, (900, 16, 16, 3), dtype=np.uint8)
    x = blobs(900, side=16, channels=3) // 2 + grain
    stage = make_stage(x, batch_size=32)
    stage.initial_variables["weights"] = shaken(stage.initial_variables["weights"], 0.01)
    trainer = make_trainer(stage)
    assert trainer.step(0, stage.batch(0), 1e-3).is_finite
    export(Model.from_flow(stage.build_model(trainer.read("weights"))), tmp_path / "model", {})
    served = tf.saved_model.load(str(tmp_path / "model"))
    z = served.encode(x[:8])
    assert z.shape == (8, 768) and np.abs(served.decode(z[:, :2]) - x[:8]).max() > 10
    np.testing.assert_allclose(served.decode(z), x[:8], atol=0.1)


def test_transform_follows_whiten_and_a_share_and_every_method_is_traced_once(tmp_path):
    model, x = NeuralPCA(0.95, whiten=True, max_steps=0).fit(X), X.astype("f4")
    model.save(tmp_path / "model")
    served, peer = tf.saved_model.load(str(tmp_path / "model")), PCA(0.95, whiten=True).fit(X)
    z = peer.transform(x).astype("f4")
    for found, expected in [
        (served.transform(x), z),
        (served.signatures["transform"](x=x)["z"], z),
        (served.inverse_transform(z), peer.inverse_transform(z)),
        (served.signatures["inverse_transform"](z=z)["x"], peer.inverse_transform(z)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-4)
    for count in range(100):
        served.inverse_transform(served.transform(x[:count]))
        served.decode(served.encode(tf.constant(x[:count]))[:, : 1 + count % 3])
        served.log_prob(X[:count].astype(int if count % 2 else float))
        served.log_prob_float64(X[:count])
        served.sample(count, [0, count])
    for name in [
        "transform",
        "inverse_transform",
        "encode",
        "decode",
        "log_prob",
        "log_prob_float64",
        "sample",
    ]:
        assert getattr(served, name).experimental_get_tracing_count() == 1, name


@pytest.mark.slow
def test_the_train_commands_transform_gives_the_components_asked_for(tmp_path):
    assert main(["--dataset=digits", "--steps=0", "--components=5", f"--output={tmp_path}/m"]) == 0
    assert tf.saved_model.load(f"{tmp_path}/m").transform(np.ones((2, 64))).shape == (2, 5)


@pytest.mark.slow
def test_layers_need_not_end_in_the_block(trained, tmp_path):
    """Here the block comes first, and the density reads what lies within it."""
    model, w = trained._model, trained._model.weights
    weights = {"0": w["1"], "1": w["2"], "2": w["0"], "density": {"scale": model.spread}}
    layers = *model.layers[1:], model.layers[0]
    model = replace(model, layers=layers, weights=weights, density=Gaussian(start=0, stop=1))
    export(model, tmp_path / "model", {})
    served, z = tf.saved_model.load(str(tmp_path / "model")), model.encode(X)
    np.testing.assert_allclose(served.encode_float64(X), z, atol=1e-9)
    np.testing.assert_allclose(
        served.decode_float64(z[:, :1]), model.decode(z * [1, 0, 0]), atol=1e-9
    )
    np.testing.assert_allclose(served.log_prob_float64(X), model.log_prob(X), atol=1e-9)


@pytest.fixture
def tf32(monkeypatch):
    """Float32 products keep 10 bits of each factor, as recent GPUs do by default."""
    product = tf.Tensor.__matmul__

    def rounded(x):
        x = tf.convert_to_tensor(x)
        if x.dtype != tf.float32:
            return x
        bits = tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32) + 0x1000, ~0x1FFF)
        return tf.bitcast(bits, tf.float32)

    monkeypatch.setattr(tf.Tensor, "__matmul__", lambda x, y: product(rounded(x), rounded(y)))


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.slow
def test_the_inverse_stays_exact_where_products_are_tf32(trained, tf32, gpu, tmp_path, monkeypatch):
    """Without the GPU's remedies, the same rounding spoils it."""
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: ["GPU"] * gpu)
    flow, x = copy.deepcopy(trained), X.astype("f4")
    flow._dtype = "float32"
    round_trips = [flow.bijector_.forward(flow.bijector_.inverse(x))]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: [])  # saved on a CPU
    if gpu:
        monkeypatch.setattr(tf.__internal__, "execute_fn_for_device", lambda _, other: other())
    NeuralPCA(max_steps=0).fit(X).save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model"))
    z = served.signatures["encode"](x=x)["z"]
    round_trips += [served.decode(served.encode(x)), served.signatures["decode"](z=z)["x"]]
    for back in round_trips:
        assert (np.abs(back - x).max() < 2e-5) == gpu
