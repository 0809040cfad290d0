"""Writes what 765387d saves, with its outputs, for `test_released.py`.

Run it against a checkout of that release, whose private names it uses to make the models tiny:

    PYTHONPATH=CHECKOUT:CHECKOUT/tests python pin_format_3.py 765387d.tar.xz
"""

import contextlib
import json
import os
import pickle
import shutil
import signal
import sys
import tarfile
import tempfile
from itertools import cycle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from helpers import blobs, curved, sheet, shrunk, with_kernels
from tfnpca._cli.display import RunMonitor
from tfnpca._recipes import mixed
from tfnpca._specs import from_json, to_json

from tfnpca import NeuralPCA, load
from training.train import main

ARCHIVE = Path(sys.argv[1]).resolve()
choose_plan = mixed.choose_plan


def narrow_plan(*given):
    plan = to_json(choose_plan(*given))
    for scale in plan.get("scales", []):
        scale.update(dict.fromkeys(list(scale)[3:], 8))
    return from_json(shrunk(plan))


def as_array(table):
    """Categories become text, which an npz file can hold."""
    return table.to_numpy(str) if isinstance(table, pd.DataFrame) else table


def pin(name, x, model):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
    if not Path(name).exists():
        model.save(name)
    z = model.transform(x)
    found = {
        "z": z,
        "back": model.inverse_transform(z[:, :1]),
        "log_prob": model.score_samples(x),
        "sample": model.sample(3, random_state=1),
        "explained_variance_": model.explained_variance_,
    }
    with contextlib.suppress(ValueError):  # the paper's recipe lacks some of these
        found["snapped"] = model.sample(3, random_state=1, snap=True)
        found["contributions"] = model.contributions(x)
        found["imputed"] = model.impute(x)
        found["p_values"] = model.p_values(x)
    if isinstance(x, pd.DataFrame):
        x.to_csv(f"{name}.rows.csv", index=False)
    else:
        found["x"] = x
    np.savez(f"{name}.npz", **{key: as_array(value) for key, value in found.items()})


def interrupt(name, table, step, *flags):
    """Leaves the checkpoint of `step` and the command, and pins what the finished run gives."""
    if isinstance(table, pd.DataFrame):
        data = f"{name}.csv"
        table.to_csv(data, index=False)
    else:
        data = f"{name}.npy"
        np.save(data, table)
    command = [f"--data={data}", f"--output={name}", *flags]
    stepped = RunMonitor.stepped

    def stop(self, done, terms):
        stepped(self, done, terms)
        if done == step - 1:
            os.kill(os.getpid(), signal.SIGTERM)

    with mock.patch.object(RunMonitor, "stepped", stop):
        assert main(command) == 143
    shutil.copy(f"{name}.run/checkpoint.npz", f"{name}.checkpoint.npz")
    Path(f"{name}.command.json").write_text(json.dumps(command))
    assert main([*command, "--resume"]) == 0
    manifest = Path(name, "manifest.json")  # its checksum leaves the data's path out
    manifest.write_text(manifest.read_text().replace(str(Path.cwd()), "/data"))
    pin(name, table[:8] if isinstance(table, pd.DataFrame) else table[:8] * 1.0, load(name))


def write_all():
    rng = np.random.default_rng(0)
    table = curved(300).round(2)
    frame = pd.DataFrame(table, columns=["a", "b", "c"])
    frame["side"] = np.where(table[:, 0] > 0, "right", "left")
    frame.loc[[1, 2, 20], "side"] = ["middle", "edge", "edge"]
    with_missing = frame.mask(rng.random(frame.shape) < 0.1)
    wide = (np.tanh(table[:60] @ rng.normal(size=(3, 260))) + rng.normal(0, 0.05, (60, 260))).round(
        2
    )
    short = "--components=1", "--steps=400"

    pin("linear", table[:8], NeuralPCA(2, max_steps=0).fit(table))
    fitted_and_new = np.r_[sheet(150)[:4], sheet(4, seed=1)]
    pin("kernels", fitted_and_new, with_kernels(sheet(150)))
    interrupt("plain", table, 350, *short)
    interrupt("categorical", frame, 150, *short, "--categorical=auto")
    interrupt("missing", with_missing, 350, *short, "--categorical=auto", "--missing=impute")
    interrupt("wide", wide, 100, *short, "--test-share=0")
    interrupt("map", table, 150, "--components=2", "--steps=400", "--neighbors=5")
    ahead = cycle([np.ones(1), np.zeros(1)])  # so narrow a flow would lose to a Gaussian
    with mock.patch("tfnpca._recipes.pyramid_stage.log_probs", side_effect=ahead):
        interrupt("image", blobs(400, side=5), 250, "--steps=300")
    # Where the flow does lose, a pool takes its place.
    few_images = blobs(200, side=4)
    pin(
        "pooled_image", few_images[:8] * 1.0, NeuralPCA(max_steps=3, random_state=0).fit(few_images)
    )
    interrupt("paper", table, 15, "--recipe=paper", "--steps=20", "--learning-rate=0.01")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    with mock.patch.object(mixed, "choose_plan", narrow_plan):
        write_all()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            if path.suffix != ".run":
                archive.add(path)
