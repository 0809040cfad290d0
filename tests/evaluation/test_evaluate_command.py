"""`tfnpca evaluate`: its `metrics.json` and its page."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, curved
from pages import Page
from PIL import Image
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA

from evaluation import evaluate
from tfnpca._io.dataset import seeded_split
from tfnpca._io.sources import open_named
from training import train

RECONSTRUCTION = "Reconstruction and likelihood"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_networks(monkeypatch):
    """They take most of the time, and have tests of their own."""
    monkeypatch.setattr("tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0)
    monkeypatch.setattr("tfnpca._evaluation.metrics.mlp_accuracy", lambda *_: 0.0)


def metrics_in(folder):
    (metrics,) = json.loads(Path(folder, "metrics.json").read_text())["datasets"]
    return metrics


@pytest.mark.slow
def test_a_model_from_python_needs_its_data_and_the_users_names_stay_text(saved, trained, capsys):
    data = "<script>.csv"
    pd.DataFrame(curved(300, 4), columns=trained.feature_names_in_).to_csv(data, index=False)
    assert evaluate.main([str(saved), "--output=out"]) == 1
    assert "--data" in capsys.readouterr().err

    assert evaluate.main([str(saved), "--output=out", f"--data={data}"]) == 0
    html = Path("out/report.html").read_text()
    assert "<script>" not in html and "&lt;script&gt;" in html
    assert "Caution" in html and "Probes</h2>" in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    models = metrics_in("out")["models"]
    assert models["curve"]["error"]["1"] < 0.2 * models["linear PCA"]["error"]["1"]


def test_two_models_share_charts_with_a_gaussian_baseline(without_networks):
    x = curved(300)
    table = pd.DataFrame(x, columns=list("abc")).assign(side=np.where(x[:, 0] > 0, "r", "l"))
    table.to_csv("t.csv", index=False)
    for output in ("one/m", "two/m"):
        flags = ["--steps=0", "--no-standardize", "--label-column=side", f"--output={output}"]
        assert train.main(["t.csv", *flags]) == 0
    assert evaluate.main(["one/m", "two/m", "--output=out"]) == 0

    models = metrics_in("out")["models"]
    assert list(models) == ["one/m/", "two/m/", "linear PCA"]
    fitted, test = (rows.take() for rows in seeded_split(x))
    gaussian = multivariate_normal(fitted.mean(axis=0), np.cov(fitted.T))
    expected = gaussian.logpdf(test).mean()
    assert models["linear PCA"]["log_likelihood"] == pytest.approx(expected, abs=0.02)
    assert models["one/m/"]["leading_kept"]["1"]["svm"] > 0.9
    page = Page(Path("out/report.html"))
    assert list(page.text) == [RECONSTRUCTION, "Probes", "Rotations", "one/m/", "two/m/"]


@pytest.mark.slow
def test_a_linear_model_is_its_own_baseline_and_follows_its_report(without_networks):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 5)) @ rng.normal(size=(5, 5)), columns=list("abcde"))
    table.mask(rng.random(table.shape) < 0.3).to_csv("t.csv", index=False)
    assert train.main(["t.csv", "--steps=0", "--output=m"]) == 0
    assert evaluate.main(["m"]) == 0

    page = Page(Path("reports/m/report.html"))
    assert "those of linear PCA" in page.text["Summary"]
    assert "Probes" in page.text and page.map
    assert page.rows(RECONSTRUCTION, 1) == [["m", "1.000", "1.000", "1.000"]]
    model, baseline = metrics_in("reports/m")["models"].values()
    assert baseline["log_likelihood"] == pytest.approx(model["log_likelihood"], abs=0.5)


@pytest.mark.slow
def test_an_autoencoder_is_trained_and_evaluated_from_its_manifest(without_networks):
    assert train.main(["--dataset=digits", "--model=autoencoder", "--components=2"]) == 0
    assert evaluate.main(["saved_models/digits-autoencoder"]) == 0

    digits = open_named("digits")
    exact = PCA(2).fit(digits.train.take())
    x = digits.test.take()
    expected = np.mean(np.square(exact.inverse_transform(exact.transform(x)) - x))
    for metrics in metrics_in("reports/digits-autoencoder")["models"].values():
        assert metrics["error"]["2"] == pytest.approx(expected, rel=1e-4)
    assert "Caution" not in Path("reports/digits-autoencoder/report.html").read_text()


@pytest.mark.slow
def test_labelled_images_get_the_frechet_distances_of_their_samples(without_networks):
    for number, image in enumerate(blobs(300, side=6)[..., 0]):
        folder = Path("spots", "upper" if image[:3].sum() > image[3:].sum() else "lower")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    assert train.main(["spots", "--steps=0", "--output=m"]) == 0
    assert evaluate.main(["m"]) == 0

    distances = metrics_in("reports/m")["frechet_distances"]
    assert list(distances) == ["m", "linear PCA", "real training images"]
    assert distances["real training images"] < distances["linear PCA"]
    assert (
        "rebuilt from k components" in Page(Path("reports/m/report.html")).text["Beside linear PCA"]
    )
