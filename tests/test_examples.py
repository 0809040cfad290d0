"""Each script in examples/ runs, and shows what it says that it shows."""

import re

import pytest
from helpers import ROOT, finish, start

pytestmark = pytest.mark.slow


def run(name, folder):
    """The example's output, and the number in each of its lines of the form `label: number`."""
    out, _ = finish(start(ROOT / "examples" / f"{name}.py", cwd=folder))
    lines = re.findall(r"^(.+): (-?[\d.]+)", out, re.MULTILINE)
    return out, {label: float(number) for label, number in lines}


def test_every_example_has_a_test():
    for path in ROOT.glob("examples/*.py"):
        assert f"test_{path.stem}" in globals()


def test_replace_pca(tmp_path):
    _, figures = run("replace_pca", tmp_path)
    assert figures["NeuralPCA error"] < 0.7 * figures["PCA error"]
    assert figures["NeuralPCA accuracy"] > figures["PCA accuracy"] + 0.1


def test_monitor_process(tmp_path):
    out, figures = run("monitor_process", tmp_path)
    assert figures["Alarm rate before the fault"] <= 0.03
    assert figures["Alarm rate during the fault"] > 0.9
    assert "Largest contribution: speed" in out
    assert (tmp_path / "monitoring.png").exists()


def test_impute_and_sample(tmp_path):
    out, figures = run("impute_and_sample", tmp_path)
    assert figures["RMSE of NeuralPCA"] < 0.85 * figures["RMSE of column means"]
    assert figures["Accuracy of imputed cultivars"] > 0.8
    assert out.count("class_2") == 5


def test_keras_model(tmp_path):
    _, figures = run("keras_model", tmp_path)
    assert figures["NeuralPCAFlow error"] < 0.25 * figures["PCA error"]
    assert figures["Round-trip error"] < 1e-3


def test_tfp_bijectors(tmp_path):
    _, figures = run("tfp_bijectors", tmp_path)
    baseline = figures["Log-likelihood of a log-normal"]
    assert figures["Log-likelihood with couplings"] > baseline + 1
    assert figures["Smallest of 1,000 samples"] > 0
