"""The exported ONNX files, run in ONNX Runtime."""

import copy
import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import blobs, curved, density_only, make_stage, shaken, sheet

from tfnpca import NeuralPCA, PCAAutoencoder, load
from tfnpca.__main__ import main
from tfnpca._components.images.density_stage import PixelStage
from tfnpca._layers.external import ContinuousFlow
from tfnpca._model.model import Model
from tfnpca._training.run import Run

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
METHODS = ["transform", "inverse_transform", "score_samples"]
X = curved(300, seed=4).astype("f4")


def run(path, x):
    session = onnxruntime.InferenceSession(str(path))
    (given,), (result,) = session.get_inputs(), session.get_outputs()
    assert given.shape == ["rows", *x.shape[1:]]
    (y,) = session.run(None, {given.name: x})
    assert y.dtype == "f4" and result.shape == ["rows", *y.shape[1:]]
    for count in (0, 1):
        np.testing.assert_allclose(session.run(None, {given.name: x[:count]})[0], y[:count], 1e-6)
    return y


def assert_matches(model, method, x, path):
    model.export_onnx(path, method=method)
    onnx.checker.check_model(path, full_check=True)
    x = model.transform(x) if method == "inverse_transform" else x
    expected = getattr(model, method)(x.astype(float))
    np.testing.assert_allclose(run(path, x), expected, rtol=2e-7, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_trained_table_model_follows_whiten_and_n_components(trained, method, tmp_path):
    model = copy.copy(trained).set_params(whiten=True)
    assert_matches(model, method, np.vstack([X, 50 * X[:3]]), tmp_path / "model.onnx")


@pytest.mark.parametrize("calibration_rows", [0, 128, 129, 30_000])
def test_p_values_follow_the_calibration_into_the_far_tail(trained, calibration_rows, tmp_path):
    model = copy.copy(trained)
    if calibration_rows:  # rounded, so that many scores are tied
        model.calibrate(curved(calibration_rows, seed=2).round(1))
    model.export_onnx(tmp_path / "model.onnx", method="p_values")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    x = np.vstack([X, X.round(1), 1.5 * X[:20], 1e30 * X[:1]])
    found = run(tmp_path / "model.onnx", x)
    np.testing.assert_allclose(found, model.p_values(x.astype(float)), rtol=1e-5, atol=2e-38)
    assert 0 < found.min() < 1e-30 and found.max() > 0.95


def test_a_model_too_large_for_the_format_is_refused(tmp_path, monkeypatch):
    model = NeuralPCA(max_steps=0).fit(np.random.default_rng(0).normal(size=(900, 200)))
    model.export_onnx(path := tmp_path / "model.onnx")
    size = path.stat().st_size
    monkeypatch.setattr("tfnpca._saving.onnx_file._MAX_BYTES", size)
    model.export_onnx(path)
    monkeypatch.setattr("tfnpca._saving.onnx_file._MAX_BYTES", int(0.95 * size))
    with pytest.raises(ValueError, match="at most 2 GB"):
        model.export_onnx(path)
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_size == size


def test_a_model_of_splines_from_an_earlier_release(old_example, tmp_path):
    model = load(old_example)
    assert_matches(model, "score_samples", X[:, :2], tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="earlier release have no ONNX form"):
        model.calibrate(X[:, :2]).export_onnx(tmp_path / "model.onnx", method="p_values")


@pytest.mark.parametrize("columns", [8, 120])
def test_a_mixture_of_any_width(columns, tmp_path):
    x = np.tile(sheet(300), columns // 8) + np.random.default_rng(0).normal(0, 0.1, (300, columns))
    assert_matches(density_only(x), "score_samples", x[:50].astype("f4"), tmp_path / "model.onnx")


def test_the_default_image_model(tmp_path):
    x = blobs(300, side=12)
    stage, model = make_stage(x), NeuralPCA(5, max_steps=0).fit(x)
    flow = stage.build_model(shaken(stage.initial_variables["weights"], 0.02))
    model._model = Model.from_flow(flow)
    for method in METHODS:
        assert_matches(model, method, x[:20].astype("f4"), tmp_path / "model.onnx")
    fitter = stage._data.fitter
    density = PixelStage(fitter.levels, fitter.density_schedule, stage._data, Run())
    weights = shaken(density.initial_variables["weights"], 0.02)
    model._model = Model.from_flow(density.build_model(weights, flow))
    assert_matches(model, "score_samples", x[:20].astype("f4"), tmp_path / "model.onnx")
    assert_matches(model.calibrate(x[20:]), "p_values", x[:20].astype("f4"), tmp_path / "p.onnx")


def test_the_autoencoder(tmp_path):
    model = PCAAutoencoder(2, standardize=True, tied=False, tol=1e-1, random_state=0).fit(X)
    for method in METHODS[:2]:
        assert_matches(model, method, X, tmp_path / "model.onnx")
    for method in ("score_samples", "p_values"):
        with pytest.raises(ValueError, match=f"no density, so it has no {method}"):
            model.export_onnx(tmp_path / "model.onnx", method=method)


def test_a_refused_or_failed_export_leaves_the_earlier_file(tmp_path, monkeypatch):
    model, path = NeuralPCA(max_steps=0).fit(X), tmp_path / "model.onnx"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="must be one of transform"):
        model.export_onnx(path, method="sample")
    with pytest.raises(ValueError, match="is a folder"):
        model.export_onnx(tmp_path)

    def full_disk(self, _):
        self.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.onnx"):
        model.export_onnx(path)
    model._model = replace(model._model, layers=(ContinuousFlow(3), *model._model.layers))
    with pytest.raises(ValueError, match="only on TensorFlow"):
        model.export_onnx(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_the_command(trained, saved, tmp_path, capsys):
    command = ["export", str(saved), f"--output={tmp_path}/m.onnx", "--method=score_samples"]
    assert main(command) == 0
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X), trained.score_samples(X), atol=1e-4)
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite", "--method=p_values"]) == 0
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X), trained.p_values(X), atol=1e-4)
    assert main([*command, f"--output={tmp_path}/m.csv"]) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_wide_table(method, tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 300)).astype("f4")
    assert_matches(NeuralPCA(3, max_steps=0).fit(x), method, x, tmp_path / "model.onnx")
