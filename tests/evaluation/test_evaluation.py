import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, curved, write_idx
from scipy.stats import norm
from sklearn.decomposition import PCA

from evaluation import evaluate, reproduce
from tfnpca import load
from tfnpca._evaluation.experiments import images
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.probes import Splits, frechet, frechet_distances, mlp_accuracy, svm_accuracy
from tfnpca._io.sources import open_named
from training import train


def split(x):
    return Splits(*np.split(x, [6000, 8000]))


@pytest.mark.parametrize("correlation", [0.5, 0.8])
def test_information_of_correlated_gaussians_and_of_shuffled_pairs(correlation):
    x, noise = np.random.default_rng(0).normal(size=(2, 12_000, 1))
    pair = split(x), split(correlation * x + np.sqrt(1 - correlation**2) * noise)
    truth = -0.5 * np.log(1 - correlation**2)
    assert mutual_information(*pair, published=False) == pytest.approx(truth, abs=0.06)
    assert mutual_information(*pair, published=False, shuffled=True) == pytest.approx(0, abs=0.02)
    assert 0 <= mutual_information(*pair, published=True, shuffled=True) < 0.15


def test_the_critic_does_not_collapse_on_a_wide_code():
    x = split(np.random.default_rng(0).normal(size=(9000, 300)))
    assert mutual_information(x, x, published=False) > 1


@pytest.mark.parametrize("width", [2, 130])
def test_probes_reach_the_bayes_accuracy_at_any_scale(width):
    rng = np.random.default_rng(0)
    labels, x = rng.integers(2, size=12_000), rng.normal(size=(12_000, width))
    x[:, 0] = 1e-6 * (x[:, 0] + 2 * labels)
    for probe in (mlp_accuracy, svm_accuracy):
        assert probe(split(x), split(labels)) == pytest.approx(norm.cdf(1), abs=0.04)


def test_only_the_mlp_solves_xor_and_test_labels_choose_nothing():
    x = np.random.default_rng(0).normal(size=(9000, 2))
    labels = split((x[:, 0] * x[:, 1] > 0).astype(int))
    accuracy = mlp_accuracy(split(x), labels)
    assert accuracy > 0.97 and svm_accuracy(split(x), labels) < 0.7
    assert mlp_accuracy(split(x), labels._replace(test=1 - labels.test)) == pytest.approx(
        1 - accuracy
    )


def test_a_report_on_an_unlabelled_table_keeps_the_users_names_as_text(
    saved, trained, tmp_path, capsys
):
    data = tmp_path / "<script>.csv"
    pd.DataFrame(curved(300, 4), columns=trained.feature_names_in_).to_csv(data, index=False)
    flags = [str(saved), f"--output={tmp_path}"]
    assert evaluate.main(flags) == 1 and "--data" in capsys.readouterr().err
    assert evaluate.main([*flags, f"--data={data}"]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "Caution" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page) and "Probes</h2>" in page
    models = json.loads((tmp_path / "metrics.json").read_text())["datasets"][0]["models"]
    assert models["curve"]["error"]["1"] < 0.2 * models["linear PCA"]["error"]["1"]


def test_an_autoencoder_is_trained_and_evaluated_from_its_manifest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0
    )  # for speed
    monkeypatch.setattr("tfnpca._evaluation.metrics.mlp_accuracy", lambda *_: 0.0)
    assert train.main(["--dataset=digits", "--model=autoencoder", "--components=2"]) == 0
    assert evaluate.main(["saved_models/digits-autoencoder"]) == 0
    report = tmp_path / "reports" / "digits-autoencoder"
    models = json.loads((report / "metrics.json").read_text())["datasets"][0]["models"]
    digits = open_named("digits")
    exact, x = PCA(2).fit(digits.train.take()), digits.test.take()
    expected = np.mean(np.square(exact.inverse_transform(exact.transform(x)) - x))
    for result in models.values():
        assert result["error"]["2"] == pytest.approx(expected, rel=1e-4)
    assert "Caution" not in (report / "report.html").read_text()


def test_the_autoencoder_experiment_tells_the_settings_apart(tmp_path):
    assert reproduce.main(["autoencoder", "--seeds=1", f"--output={tmp_path}"]) == 0
    runs = json.loads((tmp_path / "metrics.json").read_text())["runs"]
    assert runs["all together"][0]["worst_cosine"] > 0.99 > runs["tied only"][0]["worst_cosine"]
    assert runs["tied only"][0]["skew"] < 0.01 < runs["unconstrained"][0]["skew"]


def test_the_spiral_experiment_trains_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tfnpca._evaluation.experiments.spirals.VARIANTS", {"neural-pca": {}})
    monkeypatch.setattr(
        "tfnpca._evaluation.experiments.spirals.evaluate_models", lambda *_: ([], {})
    )
    flags = ["two_spirals", "--seeds=1", f"--output={tmp_path}"]
    assert reproduce.main([*flags, "--steps=3"]) == 0
    nats = json.loads((tmp_path / "metrics.json").read_text())["runs"]["neural-pca"][0]["nats"]
    model = load(tmp_path / "models" / "neural-pca-seed0")
    assert nats == pytest.approx(-model.score(open_named("two_spirals").test.take()), rel=1e-3)
    assert f"{nats:.2f}" in (tmp_path / "report.html").read_text()
    assert (
        reproduce.main([*flags, "--steps=3"]) == 0 and "already finished" in capsys.readouterr().err
    )
    assert reproduce.main([*flags, "--steps=4"]) == 1 and "--steps=3" in capsys.readouterr().err


def test_the_image_experiment_judges_each_claim_against_the_best_variant():
    def result(whole, cut, headless):
        def both(accuracy):
            return {"mlp": accuracy, "svm": accuracy - 0.1}

        kept = {"256": both(whole), "100": both(cut)}
        removed = {"2": both(whole), "16": both(headless), "128": both(0.2)}
        return {"components": 256, "leading_kept": kept, "leading_removed": removed}

    models = {
        "neural-pca": result(0.90, 0.88, 0.86),
        "baseline": result(0.87, 0.70, 0.87),
        "default": result(0.99, 0.99, 0.99),  # no variant of the paper's, so no rival
    }
    verdicts = [row[-1] for row in images._claims([{"models": models}]).rows]
    assert verdicts == ["no", "yes", "no"] * 2


def test_the_image_experiment_asks_for_runs_that_the_command_accepts(tmp_path, monkeypatch):
    def parse(runs):
        for run in runs:
            assert train.main([*run.flags, f"--output={run.folder}"]) == 0
        raise KeyboardInterrupt

    asked = []
    monkeypatch.setattr(images, "finish_all", parse)
    monkeypatch.setattr("tfnpca._cli.jobs.fit.train", lambda _, request, *__: asked.append(request))
    write_idx(tmp_path / "t10k-images-idx3-ubyte.gz", blobs(600, side=28)[..., 0])
    write_idx(tmp_path / "t10k-labels-idx1-ubyte.gz", np.arange(600) % 10)
    assert reproduce.main(["mnist", f"--data-dir={tmp_path}", f"--output={tmp_path}"]) == 130
    assert [(request.recipe, request.variant) for request in asked] == [
        ("paper", "neural-pca"),
        ("paper", "baseline"),
        ("default", "neural-pca"),
    ]
    assert asked[0].budget == "small"


def test_the_frechet_distance_is_the_closed_form_and_tells_noise_from_images():
    x = np.random.default_rng(0).normal(size=(500, 3))
    x -= x.mean(axis=0)
    assert frechet(x, 3 * x + [1, 2, 0]) == pytest.approx(5 + 4 * np.trace(np.cov(x.T)))
    images, rng = blobs(9000), np.random.default_rng(1)
    labels = (images[:, :4].sum(axis=(1, 2, 3)) > images[:, 4:].sum(axis=(1, 2, 3))).astype(int)
    sets = {"real": blobs(1000, seed=1), "shuffled": rng.permuted(images[:1000], axis=0)}
    found = frechet_distances(split(images), split(labels), sets)
    assert found["real"] < 0.1 * found["shuffled"]
