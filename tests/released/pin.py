"""Writes what a release saves, with its outputs, for `test_released.py`.

Run it against a checkout of that release, whose private names it uses to make the models tiny:

    PYTHONPATH=CHECKOUT:CHECKOUT/tests python pin.py ARCHIVE.tar.xz
"""

import contextlib
import os
import pickle
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_probability as tfp
import tfnpca._estimator
import tfnpca._fitting.loop
import training.display
import training.job
from helpers import TINY, blobs, curved

from tfnpca import NeuralPCA, PCAAutoencoder, load
from training.train import main

ARCHIVE = Path(sys.argv[1]).resolve()
FIRST_RELEASE = not hasattr(tfnpca._config, "EDITION")
make_config = training.job.make_config
tfnpca._fitting.loop.gain = lambda scores, *_: 1e9 - scores.errors.mean()  # always keep a flow


def shrink(**settings):
    def small(*given, **named):
        return make_config(*given, **named | TINY | settings)

    training.job.make_config = tfnpca._estimator.make_config = small


def pin(name, x, model=None):
    """`model` is pickled and saved. Without one, a command has saved the folder."""
    if model is not None:
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        model.save(name)
    else:
        model = load(name)
    z = model.transform(x)
    found = {"x": x, "z": z, "back": model.inverse_transform(z[:, :1])}
    found |= {key: getattr(model, key) for key in ("mean_", "explained_variance_ratio_")}
    found["explained_variance_"] = model.explained_variance_
    if isinstance(model, NeuralPCA):
        found |= {"log_prob": model.score_samples(x), "sample": model.sample(3, random_state=1)}
        found["n_steps_"] = model.n_steps_
    np.savez(f"{name}.npz", **found)


def train(name, x, *flags):
    np.save(f"{name}.npy", x)
    return main([f"--data={name}.npy", f"--output={name}", *flags])


def interrupt(name, x, step, *flags):
    """Leaves the checkpoint of `step`, and pins what the run gives if it goes on."""
    stepped = training.display.RunMonitor.stepped

    def stop(self, done, terms):
        stepped(self, done, terms)
        if done == step - 1:
            os.kill(os.getpid(), signal.SIGTERM)

    training.display.RunMonitor.stepped = stop
    assert train(name, x, *flags) == 143
    training.display.RunMonitor.stepped = stepped
    shutil.copy(f"{name}.run/checkpoint.npz", f"{name}.checkpoint.npz")
    assert train(name, x, *flags, "--resume") == 0
    pin(name, x[:5].astype(float))


def write_all():
    table, rng = curved(600), np.random.default_rng(0)
    frame = pd.DataFrame(table * [1, 10, 0.1], columns=["a", "b", "c"])
    options = {"max_steps": 80, "learning_rate": 0.01, "random_state": 0}
    shrink()
    pin("table", frame[:5], NeuralPCA(2, whiten=True, standardize=True, **options).fit(frame))
    autoencoder = PCAAutoencoder(2, tied=False, standardize=True, random_state=0).fit(table)
    pin("autoencoder", table[:5], autoencoder)
    keras.saving.save_model(autoencoder.model_, "autoencoder.keras")
    if FIRST_RELEASE:
        return
    pin("linear", table[:5], NeuralPCA(0.9, max_steps=0).fit(table))
    pin("one_column", table[:5, 1:2], NeuralPCA(**options).fit(table[:, 1:2]))
    pin("ffjord", table[:5], NeuralPCA(flow="ffjord", **options).fit(table))
    skew, tail = tf.Variable([0.0] * 3), tf.Variable([1.0] * 3)
    custom = tfp.bijectors.SinhArcsinh(skew, tail)
    pin("custom", table[:5], NeuralPCA(flow=custom, **options).fit(table))
    interrupt("unfinished_table", table, 60, "--steps=80", "--learning-rate=0.01")
    paper = ["--recipe=paper", "--steps=20", "--learning-rate=0.01"]
    interrupt("unfinished_paper", table, 15, *paper, "--variant=baseline-bn-r")
    shrink(subspace=3)
    wide = np.tanh(table @ rng.normal(size=(3, 10)) / 3) + rng.normal(0, 0.01, (600, 10))
    pin("wide_table", wide[:5], NeuralPCA(**options).fit(wide))
    interrupt("image", blobs(300, side=5), 50, "--steps=60", "--learning-rate=0.01")
    shrink(levels=2, blocks=1, couplings=1, chunk_size=50)
    images = blobs(300, side=6)
    assert train("paper_image", images, *paper, "--batch-size=100") == 0
    pin("paper_image", images[:5].astype(float))


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    write_all()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            if path.suffix != ".run":
                archive.add(path)
