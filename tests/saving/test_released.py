"""What earlier releases saved still opens. They wrote the files in `released/`: see its scripts."""

import contextlib
import json
import pickle
import shutil
import tarfile

import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from helpers import ROOT, blobs, finish, start
from scipy.spatial.distance import pdist

from evaluation.evaluate import main as evaluate
from tfnpca import PCAAutoencoder, load
from tfnpca._core.specs import flatten
from training.train import main

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
RELEASED = ROOT / "tests" / "released"
PICKLED = ["f3416f7/table", "f3416f7/autoencoder"] + [
    f"3f6843d/{name}"
    for name in ("table", "autoencoder", "linear", "one_column", "ffjord", "custom", "wide_table")
]
UNFINISHED = {
    "unfinished_table": "--steps=80",
    "unfinished_paper": "--recipe=paper --steps=20 --variant=baseline-bn-r",
    "image": "--steps=60",
}


@pytest.fixture(scope="module")
def pins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pins")
    for path in RELEASED.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.split(".")[0], filter="data")
    return folder


def assert_pinned(model, pinned):
    x, z = pinned["x"], pinned["z"]
    found = {"z": model.transform(x), "back": model.inverse_transform(z[:, :1])}
    if "sample" in pinned:
        found |= {"log_prob": model.score_samples(x), "sample": model.sample(3, random_state=1)}
    for name in set(pinned) - {"x"}:
        value = found[name] if name in found else getattr(model, name)
        allowed = 1e-4 * np.abs(np.nan_to_num(pinned[name])).max()
        np.testing.assert_allclose(value, pinned[name], atol=allowed, err_msg=name)


@pytest.mark.parametrize("name", [*PICKLED, "3f6843d/image", "3f6843d/paper_image"])
def test_a_saved_model_gives_its_outputs(pins, name):
    assert_pinned(load(pins / name), np.load(pins / f"{name}.npz"))


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickle_gives_its_outputs_and_pickles_again(pins, name):
    model = pickle.loads((pins / f"{name}.pickle").read_bytes())
    assert_pinned(pickle.loads(pickle.dumps(model)), np.load(pins / f"{name}.npz"))


def test_pickles_open_in_a_new_process_and_a_table_needs_no_tensorflow(pins):
    script = "import pickle, sys; m = pickle.load(open(sys.argv[1], 'rb')); print(m.sample().shape,"
    script += "'tensorflow' in sys.modules)"
    assert finish(start("-c", script, pins / "3f6843d/table.pickle"))[0] == "(1, 3) False\n"


@pytest.mark.parametrize("name", ["table", "custom", "paper_image"])
@pytest.mark.slow
def test_an_old_model_saves_in_todays_format(pins, name, tmp_path):
    pinned = np.load(pins / f"3f6843d/{name}.npz")
    load(pins / "3f6843d" / name).save(tmp_path / "model")
    assert json.loads((tmp_path / "model/manifest.json").read_text())["format_version"] == 4
    assert_pinned(load(tmp_path / "model"), pinned)
    served = tf.saved_model.load(str(tmp_path / "model"))
    np.testing.assert_allclose(served.log_prob(pinned["x"]), pinned["log_prob"], 1e-4, 1e-3)
    assert served.sample(3, [0, 1]).shape == pinned["sample"].shape


def test_an_autoencoders_keras_file_opens(pins):
    assert PCAAutoencoder  # importing it registers the class with Keras
    pinned = np.load(pins / "f3416f7/autoencoder.npz")
    network = keras.saving.load_model(pins / "f3416f7/autoencoder.keras")
    np.testing.assert_allclose(network.encode(pinned["x"]), pinned["z"])


def test_an_old_manifest_with_edited_settings_is_refused(pins, tmp_path):
    path = shutil.copytree(pins / "3f6843d/table", tmp_path / "model") / "manifest.json"
    path.write_text(path.read_text().replace('"reach": 1.5', '"reach": 3.0', 1))
    with pytest.raises(ValueError, match="edited"):
        load(path.parent)


@pytest.mark.parametrize("name", UNFINISHED)
@pytest.mark.slow
def test_an_unfinished_run_ends_near_where_it_would_have(pins, name, tmp_path, capsys):
    (tmp_path / "m.run").mkdir()
    shutil.copy(pins / f"3f6843d/{name}.checkpoint.npz", tmp_path / "m.run/checkpoint.npz")
    command = [f"--data={pins}/3f6843d/{name}.npy", f"--output={tmp_path}/m", "--resume"]
    command += [*UNFINISHED[name].split(), "--learning-rate=0.01"]
    assert main(command) == 0
    assert "Resuming after step" in capsys.readouterr().err
    pinned, model = np.load(pins / f"3f6843d/{name}.npz"), load(tmp_path / "m")
    # The pinned runs kept a flow whatever it gained, so a tiny one may now give way to PCA.
    if name != "image":
        expected = pinned["z"][:, 0]
        np.testing.assert_allclose(
            model.transform(pinned["x"])[:, 0], expected, atol=0.1 * np.abs(expected).max()
        )
        np.testing.assert_allclose(model.score_samples(pinned["x"]), pinned["log_prob"], 0.1, 0.3)
    assert main(command) == 0
    assert "already finished" in capsys.readouterr().out


@pytest.mark.slow
def test_the_released_example_keeps_giving_the_same_codes(old_example):
    folder = old_example
    expected = json.loads((RELEASED / "example_codes.json").read_text())
    x, model = np.array(expected["x"]), load(folder)
    served = tf.saved_model.load(str(folder))
    assert model.n_steps_ > 0
    for z, log_prob in [
        (model.bijector_.inverse(x), model.score_samples(x)),
        (served.encode(x), served.log_prob(x)),
    ]:
        np.testing.assert_allclose(z, expected["z"], atol=1e-3)
        np.testing.assert_allclose(log_prob, expected["log_prob"], rtol=1e-4, atol=1e-3)


@pytest.mark.slow
def test_a_first_release_checkpoint_finishes_as_that_release_did(tmp_path, monkeypatch, capsys):
    """It holds step 140 of 150, under an image recipe that has since changed."""
    monkeypatch.chdir(tmp_path)
    x = blobs(400, side=6)
    np.save("spots.npy", x)
    (tmp_path / "m.run").mkdir()
    shutil.copy(RELEASED / "checkpoint.npz", "m.run")
    command = ["--data=spots.npy", "--steps=150", "--output=m", "--resume"]
    assert main([*command, "--seed=1"]) == 1
    assert "same run: seed was 0 and is now 1. " in capsys.readouterr().err
    assert main(command) == 0
    expected = json.loads((RELEASED / "checkpoint_result.json").read_text())
    assert "Resuming after step 140" in capsys.readouterr().err
    z = load("m").transform(x[:3])[:, :4]
    # The images are symmetric, so an axis may flip, and the first two may turn within their plane.
    pair = z, np.array(expected["z"])
    ours, theirs = (np.c_[np.hypot(*v.T[:2]), np.abs(v[:, 2:])] for v in pair)
    np.testing.assert_allclose(ours, theirs, atol=0.03 * ours.max())


RESUMED = ["plain", "categorical", "missing", "wide", "map", "image", "paper"]
FORMAT_3 = [*RESUMED, "linear", "kernels", "pooled_image"]


def format_3(pins, name):
    """The rows, and what 765387d gave for them."""
    pinned, rows = dict(np.load(pins / f"765387d/{name}.npz")), pins / f"765387d/{name}.rows.csv"
    return pd.read_csv(rows) if rows.exists() else pinned.pop("x"), pinned


def assert_format_3(model, x, pinned):
    results = {
        "z": lambda: model.transform(x),
        "back": lambda: model.inverse_transform(pinned["z"][:, :1]),
        "log_prob": lambda: model.score_samples(x),
        "sample": lambda: model.sample(3, random_state=1),
        "snapped": lambda: model.sample(3, random_state=1, snap=True),
        "contributions": lambda: model.contributions(x),
        "imputed": lambda: model.impute(x),
        "p_values": lambda: model.p_values(x),
        "explained_variance_": lambda: model.explained_variance_,
    }
    for name, expected in pinned.items():
        found = np.asarray(results[name]())
        if expected.dtype.kind == "U":  # the last column has categories
            assert found[:, -1].tolist() == expected[:, -1].tolist(), name
            found, expected = found[:, :-1].astype(float), expected[:, :-1].astype(float)
        np.testing.assert_allclose(
            found, expected, 1e-5, 1e-5 * np.abs(expected).max(), err_msg=name
        )


@pytest.mark.parametrize("name", FORMAT_3)
def test_a_format_3_model_gives_its_results_from_its_folder_and_its_pickle(pins, name):
    pickled = pickle.loads((pins / f"765387d/{name}.pickle").read_bytes())
    again = pickle.dumps(pickled)
    for model in (load(pins / "765387d" / name), pickled, pickle.loads(again)):
        assert_format_3(model, *format_3(pins, name))
    assert "path" not in (pickled._data_info.source or {})


@pytest.mark.parametrize("name", ["plain", "categorical", "missing", "kernels", "wide", "image"])
def test_a_format_3_model_is_calibrated_and_forgets_its_rows_p_values(pins, name):
    model = load(pins / "765387d" / name)
    normal = model.sample(300, random_state=0)
    again = pickle.loads(pickle.dumps(model.calibrate(normal)))
    assert np.mean(again.p_values(normal) < 0.1) == pytest.approx(0.1, abs=0.01)
    assert b"sketches" not in pickle.dumps(again)


@pytest.mark.parametrize("name", ["missing", "kernels", "wide"])
@pytest.mark.slow
def test_a_format_3_model_is_saved_and_exported_again(pins, name, tmp_path):
    (x, pinned), model = format_3(pins, name), load(pins / "765387d" / name)
    model.save(tmp_path / "m")
    assert '"path"' not in (tmp_path / "m/manifest.json").read_text()
    assert_format_3(load(tmp_path / "m"), x, pinned)
    served, rows = tf.saved_model.load(str(tmp_path / "m")), model._rows(x)
    np.testing.assert_allclose(served.log_prob_float64(rows), pinned["log_prob"], atol=1e-5)
    assert np.isfinite(served.sample(3, [0, 1])).all()
    model.export_onnx(tmp_path / "m.onnx", "score_samples")
    whole = ~np.isnan(rows).any(axis=1)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    found = session.run(None, {"x": rows[whole].astype("f4")})[0]
    np.testing.assert_allclose(found, pinned["log_prob"][whole], 1e-4, 1e-2)
    with pytest.raises(ValueError, match="earlier release takes no given"):
        model.sample(given={0: 1})


@pytest.mark.parametrize("name", RESUMED)
@pytest.mark.slow
def test_a_format_3_checkpoint_keeps_its_weights_and_gets_todays_density(pins, name, tmp_path):
    command = json.loads((pins / f"765387d/{name}.command.json").read_text())
    (tmp_path / "m.run").mkdir()
    shutil.copy(pins / f"765387d/{name}.checkpoint.npz", tmp_path / "m.run/checkpoint.npz")
    with contextlib.chdir(pins / "765387d"):
        assert main([*command, f"--output={tmp_path}/m", "--resume"]) == 0
    (x, pinned), model = format_3(pins, name), load(tmp_path / "m")
    assert model.n_steps_ and "mixture" in json.loads((tmp_path / "m/manifest.json").read_text())
    z, expected = model.transform(x), pinned["z"]
    if name in ("image", "paper"):
        np.testing.assert_allclose(z[:, 0], expected[:, 0], atol=0.02 * abs(expected[:, 0]).max())
        return
    # A table's weights train on with today's losses, and its map is no longer turned.
    with np.load(pins / f"765387d/{name}.checkpoint.npz") as checkpoint:
        (key,) = (key for key in checkpoint if key.endswith("weights.flow.0.0.kernel1"))
        trained = checkpoint[key]
    weights = flatten(model._model.weights)
    (kept,) = (w for key, w in weights.items() if key.endswith("inner.flow.0.kernel1"))
    assert np.corrcoef(kept.ravel(), trained.ravel())[0, 1] > 0.95
    is_known = x["side"] != "middle" if name == "categorical" else slice(None)
    assert np.corrcoef(pdist(z[is_known]), pdist(expected[is_known]))[0, 1] > 0.95


@pytest.mark.slow
def test_a_format_3_model_is_evaluated_on_its_own_test_rows(pins, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0)
    flags = [f"--data={pins}/765387d/missing.csv", f"--output={tmp_path}"]
    assert evaluate([str(pins / "765387d/missing"), *flags]) == 0
    assert "Caution" not in capsys.readouterr().err


@pytest.mark.parametrize("release", ["3f6843d", "765387d"])
def test_the_public_bijectors_of_a_release_unpickle(release):
    batch_norm, rotation = pickle.loads((RELEASED / f"{release}.bijectors.pickle").read_bytes())
    x = np.array([[3, 8]], "f4")
    np.testing.assert_allclose(batch_norm.inverse(x), [[3, 2]], rtol=1e-6)
    np.testing.assert_allclose(batch_norm.inverse_log_det_jacobian(x, 1), np.log(0.5), rtol=1e-6)
    np.testing.assert_allclose(rotation.inverse(x), [[8.2, 2.4]], rtol=1e-6)


def test_the_flows_and_a_models_tfp_objects_of_format_4_unpickle():
    pinned = pickle.loads((RELEASED / "format_4_tfp_objects.pickle").read_bytes())
    assert len(pinned) == 9
    for name, (value, method, x, expected) in pinned.items():
        np.testing.assert_allclose(getattr(value, method)(x), expected, 1e-4, 1e-4, err_msg=name)


@pytest.mark.parametrize("attribute", ["bijector_", "distribution_"])
def test_a_loaded_custom_flow_says_why_it_cannot_be_pickled(pins, attribute):
    value = getattr(load(pins / "3f6843d/custom"), attribute)
    with pytest.raises(TypeError, match="custom flow is a graph"):
        pickle.dumps(value)
