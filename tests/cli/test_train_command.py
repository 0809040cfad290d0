"""`tfnpca train`: stopping and resuming, several processes, and what it prints."""

import json
import re
import signal
import socket
import time

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, curved, finish, start, tiny_fitter
from PIL import Image
from scipy.linalg import hadamard

import tfnpca
from tfnpca.__main__ import main as apply
from tfnpca._cli.jobs.evaluate import find_data
from tfnpca._cli.jobs.run_folder import RunFolder
from tfnpca._cli.jobs.training_data import open_training_data
from tfnpca._cli.main import build_parser
from tfnpca._core.rows import Rows
from tfnpca._io.dataset import seeded_split
from tfnpca._io.sources import open_file
from tfnpca._saving.legacy.splits import with_old_split
from training.train import main

# The real command, with small networks, and a checkpoint at every step.
# KILL names the call before which the process is killed outright, and how many calls to let by.
COMMAND = """
import os, signal, sys
from tfnpca._cli.console import start_tensorflow
start_tensorflow()
import numpy, training.train
from tfnpca._cli.jobs import fit
from tests.helpers import shrunk
from tfnpca._training.checkpoint import Checkpoints
to_json = fit.to_json
fit.to_json = lambda fitter: shrunk(to_json(fitter))
if "KILL" in os.environ:
    Checkpoints.due = lambda self: True
    name, calls = os.environ["KILL"].split()
    save = numpy.savez
    left = iter(range(int(calls)))
    def savez(path, **arrays):
        if name in str(path) and next(left, None) is None:
            path.write_bytes(b"half a file")
            os.kill(os.getpid(), signal.SIGKILL)
        save(path, **arrays)
    numpy.savez = savez
sys.exit(training.train.main())
"""

# How the lines start that a run may print to stderr. Any other is noise from TensorFlow.
PROGRESS_LINES = (
    "There is no header",
    "  Column",
    "  column_",
    "curve:",
    "Device: CPU",
    "step ",
    "Calibrating",
    "Exporting",
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "curve.npy"
    np.save(path, curved(600))
    return path


def train(data, output, *flags, **env):
    return start(
        "-c",
        COMMAND,
        f"--data={data}",
        f"--output={output}",
        "--steps=320",
        "--learning-rate=0.02",
        *flags,
        env=env,
    )


def weights(folder):
    with np.load(folder / "weights.npz") as file:
        return np.concatenate([file[name].ravel() for name in file])


@pytest.mark.slow
def test_a_run_that_is_stopped_and_killed_ends_as_an_unbroken_one(data, tmp_path):
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    out, err = finish(train(data, whole))
    assert "Kept step" in out and "linear PCA" in out and "ETA" in err
    assert all(line.startswith(PROGRESS_LINES) for line in err.splitlines()), err
    assert list((tmp_path / "whole.run" / "logs").glob("events.out.tfevents.*"))

    process = train(data, broken, KILL="checkpoint 100000")
    while not (tmp_path / "broken.run" / "checkpoint.npz").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    assert "add --resume" in finish(process, 143)[1]
    _, err = finish(start("-m", "training.train", f"--data={data}", f"--output={broken}"), 1)
    assert "unfinished run" in err
    finish(train(data, broken, "--resume", KILL="checkpoint 110"), -signal.SIGKILL)
    _, err = finish(train(data, broken, "--resume", KILL="weights 0"), -signal.SIGKILL)
    assert "Resuming" in err
    assert not broken.exists()
    assert "after step 320" in finish(train(data, broken, "--resume"))[1]
    np.testing.assert_array_equal(weights(broken), weights(whole))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "broken",
        "broken.run",
        "whole",
        "whole.run",
    ]


@pytest.mark.slow
def test_two_workers_and_two_replicas_match_one_and_only_the_chief_writes(data, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        for port in (first, second):
            port.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (first, second)]}
    flags = "--recipe=paper", "--steps=5", "--variant=neural-pca-ig"
    workers = [
        train(
            data,
            tmp_path / f"worker{i}",
            *flags,
            no_proxy="127.0.0.1",
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}),
        )
        for i in (0, 1)
    ]
    try:
        assert ["Saved" in finish(worker)[0] for worker in workers] == [True, False]
    finally:
        for worker in workers:
            worker.kill()
    assert not list(tmp_path.glob("*worker1*"))
    finish(train(data, tmp_path / "one", *flags))
    finish(train(data, tmp_path / "replicas", *flags, "--replicas=2"))
    x = curved(50)
    expected = tfnpca.load(tmp_path / "one").score_samples(x)
    for name in ("worker0", "replicas"):
        scores = tfnpca.load(tmp_path / name).score_samples(x)
        np.testing.assert_allclose(scores, expected, atol=0.02)


def test_resume_refuses_other_data_or_settings_and_skips_a_finished_run(data, tmp_path, capsys):
    flags = [f"--output={tmp_path / 'm'}", "--steps=0"]
    assert main([f"--data={data}", *flags]) == 0
    assert "The model is linear PCA" in capsys.readouterr().out
    for more, status, message in [
        ([f"--data={data}"], 1, "--overwrite"),
        ([f"--data={data}", "--resume"], 0, "already finished"),
        ([f"--data={data}", "--resume", "--seed=1"], 1, "seed was 0 and is now 1"),
        (["--dataset=digits", "--resume"], 1, "the data's fingerprint was"),
        (["--dataset=digits", "--overwrite"], 0, "Saved"),
    ]:
        assert main([*more, *flags]) == status
        assert message in "".join(capsys.readouterr())


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path / "m", resume=False, overwrite=False):
        process = start("-m", "training.train", "--dataset=digits", f"--output={tmp_path / 'm'}")
        assert "Another run is using" in finish(process, 1)[1]


@pytest.mark.slow
def test_colour_images_train_export_and_decode_to_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    grain = np.random.default_rng(0).integers(0, 16, (400, 6, 6, 3), dtype=np.uint8)
    images = blobs(400, side=6, channels=3) // 2 + grain
    fitter = tiny_fitter(images, hidden=64, steps=150, seed=2, components=2)
    monkeypatch.setattr("tfnpca._components.images.fitter.image_fitter", lambda *_: fitter)
    (tmp_path / "spots").mkdir()
    for i, image in enumerate(images):
        Image.fromarray(image).save(f"spots/{i}.png")
    assert main(["--data=spots", "--steps=150", "--seed=2", "--components=2"]) == 0
    assert "Kept step" in capsys.readouterr().out
    model = "saved_models/spots-seed2"
    assert apply(["encode", model, "spots", "--output=z.parquet", "--components=108"]) == 0
    assert apply(["decode", model, "z.parquet", "--output=back"]) == 0
    np.testing.assert_array_equal(Image.open("back/012.png"), images[11])
    assert tfnpca.load(model).transform(images).shape == (400, 2)


def test_sigterm_during_export_exits_with_143(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "tfnpca._cli.jobs.fit.export", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    assert main(["--dataset=digits", "--steps=0", f"--output={tmp_path / 'm'}"]) == 143
    assert "add --resume" in capsys.readouterr().err and not (tmp_path / "m").exists()


@pytest.mark.slow
def test_a_column_that_is_constant_in_training_and_a_fallback_are_named(tmp_path, capsys):
    # With equal variances any axes are as good as PCA's, and chance would decide the validation.
    x = np.random.default_rng(0).normal(0, [27, 9, 3, 1], (200, 4)) @ hadamard(4)
    table = pd.DataFrame(x / 30, columns=list("abcd"))
    table["rare"] = 0
    table.loc[seeded_split(table.to_numpy())[1].index[0], "rare"] = 1
    table.to_csv(tmp_path / "x.csv", index=False)
    assert main([f"--data={tmp_path}/x.csv", "--standardize", f"--output={tmp_path}/m"]) == 0
    out, err = capsys.readouterr()
    assert "warning: These columns are constant in training: 'rare'" in err
    assert "warning: The model is linear PCA: on " in err
    assert float(re.search(r"Bits per dimension: (\S+)", out)[1]) < 10


@pytest.mark.slow
def test_a_run_from_before_near_duplicates_were_kept_together_keeps_its_test_rows(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.tile(curved(50), (4, 1)))
    command = ["--data=x.npy", "--steps=0", "--output=m", "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(
            "tfnpca._cli.jobs.training_data.open_file",
            lambda path, reading, share: with_old_split(
                open_file(path, reading, share=share), "seeded"
            ),
        )
        assert main(command) == 0
    assert main(command) == 0 and "already finished" in capsys.readouterr().out
    manifest = json.loads((tmp_path / "m/manifest.json").read_text())
    dataset = find_data(tmp_path / "m", manifest, build_parser().parse_args(["evaluate", "m"]))
    assert dataset.test.fingerprint == manifest["source"]["test_fingerprint"]
    assert dataset.test.fingerprint != seeded_split(np.load("x.npy"))[1].fingerprint


def test_evaluate_and_resume_find_the_rows_that_a_first_release_model_was_trained_on(tmp_path):
    table = pd.DataFrame(curved(40), [*map("p{}".format, range(39)), "Mean"], list("abc"))
    table.iloc[3, 1] = np.nan
    path = tmp_path / "t.csv"
    table.to_csv(path)
    source = {"path": str(path), "reading": {"missing": "drop"}, "split": {"kind": "seeded"}}
    manifest = {"source": source, "columns": list("abc"), "shape": [3]}
    args = build_parser().parse_args(["evaluate", "m", "--missing=error"])
    np.testing.assert_array_equal(find_data(tmp_path, manifest, args).data.values, table.dropna())
    train, _ = Rows.of(table.dropna().to_numpy()).split(7, seed=0)
    args = build_parser().parse_args(["train", f"--data={path}", "--missing=drop"])
    resumed = {"the data's fingerprint": train.fingerprint}
    np.testing.assert_array_equal(open_training_data(args, resumed).train.take(), train.take())
    assert len(open_training_data(args, {}).data.values) == 38


@pytest.mark.parametrize(("command", "output"), [("train", "model"), ("report", "page.html")])
def test_empty_rows_are_named_once_by_their_lines_in_the_file(command, output, tmp_path, capsys):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    table.iloc[[3, 40]] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False, na_rep="NA")
    apply([command, str(tmp_path / "t.csv"), f"--output={tmp_path / output}", "--steps=0"])
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "No cell" in line]
    assert line.endswith("no fit uses them: 5, 42.")
