"""`tfnpca reproduce`."""

import json

import numpy as np
import pytest
from helpers import blobs, write_idx

from evaluation import reproduce
from tfnpca import load
from tfnpca._evaluation.comparison import Comparison
from tfnpca._evaluation.experiments import images, spirals
from tfnpca._io.sources import open_named
from training import train


def runs_in(folder):
    return json.loads((folder / "metrics.json").read_text())["runs"]


@pytest.mark.slow
def test_the_autoencoder_experiment_tells_the_settings_apart(tmp_path):
    assert reproduce.main(["autoencoder", "--seeds=1", f"--output={tmp_path}"]) == 0
    fits = {name: by_seed[0] for name, by_seed in runs_in(tmp_path).items()}
    assert fits["all together"]["worst_cosine"] > 0.99 > fits["tied only"]["worst_cosine"]
    assert fits["tied only"]["skew"] < 0.01 < fits["unconstrained"]["skew"]


@pytest.mark.slow
def test_the_spiral_experiment_trains_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(spirals, "VARIANTS", {"neural-pca": None})
    monkeypatch.setattr(spirals, "compare_models", lambda *_: Comparison([], {}))
    flags = ["two_spirals", "--seeds=1", f"--output={tmp_path}"]
    assert reproduce.main([*flags, "--steps=3"]) == 0
    nats = runs_in(tmp_path)["neural-pca"][0]["nats"]
    model = load(tmp_path / "models" / "neural-pca-seed0")
    assert nats == pytest.approx(-model.score(open_named("two_spirals").test.take()), rel=1e-3)
    assert f"{nats:.2f}" in (tmp_path / "report.html").read_text()

    assert reproduce.main([*flags, "--steps=3"]) == 0
    assert "already finished" in capsys.readouterr().err
    assert reproduce.main([*flags, "--steps=4"]) == 1
    assert "--steps=3" in capsys.readouterr().err


def model_metrics(with_all, truncated, without_leading):
    def probes(accuracy):
        return {"mlp": accuracy, "svm": accuracy - 0.1}

    return {
        "components": 256,
        "leading_kept": {"256": probes(with_all), "100": probes(truncated)},
        "leading_removed": {
            "2": probes(with_all),
            "16": probes(without_leading),
            "128": probes(0.2),
        },
    }


def test_the_image_experiment_tests_each_claim_against_the_best_variant():
    models = {
        "neural-pca": model_metrics(0.90, 0.88, 0.86),
        "baseline": model_metrics(0.87, 0.70, 0.87),
        "default": model_metrics(0.99, 0.99, 0.99),  # no variant of the paper's, so no baseline
    }
    holds = [row[-1] for row in images.claims([{"models": models}]).rows]
    assert holds == ["no", "yes", "no", "no", "yes", "no"]


def test_the_image_experiment_asks_for_runs_that_the_command_accepts(tmp_path, monkeypatch):
    def train_here_and_stop(runs):
        for run in runs:
            assert train.main([*run.flags, f"--output={run.folder}"]) == 0
        raise KeyboardInterrupt

    asked = []
    monkeypatch.setattr(images, "finish_all", train_here_and_stop)
    monkeypatch.setattr(
        "tfnpca._cli.jobs.fit.train", lambda _, settings, *__: asked.append(settings)
    )
    write_idx(tmp_path / "t10k-images-idx3-ubyte.gz", blobs(600, side=28)[..., 0])
    write_idx(tmp_path / "t10k-labels-idx1-ubyte.gz", np.arange(600) % 10)
    assert reproduce.main(["mnist", f"--data-dir={tmp_path}", f"--output={tmp_path}"]) == 130
    assert [(settings.recipe, settings.variant) for settings in asked] == [
        ("paper", "neural-pca"),
        ("paper", "baseline"),
        ("default", "neural-pca"),
    ]
    assert asked[0].budget == "small"
