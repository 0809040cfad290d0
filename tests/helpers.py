import gzip
import os
import struct
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from scipy.signal import lfilter

from tfnpca import NeuralPCA
from tfnpca._components.choice import choose_fitter
from tfnpca._components.flows.chosen import ValidatedFlowStage
from tfnpca._components.flows.paper import PaperFitter
from tfnpca._components.images.autoencoder_stage import ImageAutoencoderStage
from tfnpca._components.images.fitter import ImageFitter
from tfnpca._components.outcome import Outcome
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables import nonlinear
from tfnpca._components.tables.autoencoder import new_autoencoder, tail_share
from tfnpca._components.tables.fitter import TableFitter
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import from_json, mapped, to_json
from tfnpca._core.splitting import Split
from tfnpca._core.streams import Stream
from tfnpca._training.run import Run
from tfnpca._training.trainer import Trainer

ROOT = Path(__file__).parent.parent


def curved(count, seed=0):
    """A noisy parabola in three columns: one nonlinear component describes it."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(-2, 2, count)
    return np.stack([2 * t, t**2, np.sin(t)], 1) + rng.normal(0, 0.1, (count, 3))


def blobs(count, side=8, channels=1, seed=0):
    """Images of one bright spot each."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(1, side - 2, (2, count, 1, 1, 1))
    rows, columns = np.indices((side, side, 1))[:2]
    spots = np.exp(-((rows - centres[0]) ** 2 + (columns - centres[1]) ** 2) / (side / 2))
    return np.rint(spots * rng.uniform(150, 255, (count, 1, 1, channels))).astype(np.uint8)


def shrunk(value, hidden=8):
    """A plan or a layer, as JSON, with narrow networks and only the last two couplings."""
    if isinstance(value, list):
        return [shrunk(item, hidden) for item in value]
    if not isinstance(value, dict):
        return value
    value = {name: shrunk(item, hidden) for name, item in value.items()}
    small = {"hidden": hidden, "blocks": 1, "couplings": value.get("couplings", [])[-2:]}
    if value["kind"] == "stack":  # a level of the multiscale flow
        small["layers"] = value["layers"][-4:]
    return value | {name: small[name] for name in small.keys() & value.keys()}


def tiny_fitter(x, hidden=8, changes=None, **asked):
    fitter = choose_fitter(FitSettings(**asked), x.shape[1:], len(x))
    return replace(from_json(shrunk(to_json(fitter), hidden)), **changes or {})


def make_data(fitter, rows, padded=None):
    return TrainingData(fitter, rows, Split.of(rows, [fitter.seed, Stream.SPLIT]), padded)


def autoencoder_stage(data):
    fitter, rank = data.fitter, nonlinear.table_rank(data)
    tail = tail_share(data.distinct_rows, bool(fitter.neighbors))
    flow = new_autoencoder(
        data.linear, data.eigenvalues, rank, fitter.components, tail, fitter.seed
    )
    samples = nonlinear.read_samples(data, flow, rank)
    return nonlinear.make_stage(data, flow, samples, fitter.neighbors, Run())


def make_stage(x, **settings):
    rows = x if isinstance(x, Rows) else Rows.of(x)
    fitter = tiny_fitter(rows.array, **settings)
    if isinstance(fitter, PaperFitter):
        return fitter.stage(make_data(fitter, rows, fitter.padded))
    data = make_data(fitter, rows)
    if isinstance(fitter, TableFitter):
        return autoencoder_stage(data)
    if isinstance(fitter, ImageFitter):
        return ImageAutoencoderStage(
            fitter.autoencoder, fitter.coordinates, fitter.terms, data, Run()
        )
    return ValidatedFlowStage(fitter, data, Run())


def make_trainer(stage, strategy=None, xla=False):
    strategy = strategy or tf.distribute.get_strategy()
    return Trainer(
        stage.objective, stage.schedule.optimizer, stage.initial_variables, strategy, xla
    )


def shaken(weights, size=0.1):
    """Trained weights moved off their start, where many layers are the identity."""
    rng = np.random.default_rng(0)
    return mapped(
        lambda w: (w + rng.normal(0, size, w.shape)).astype("f4") if w.dtype == "f4" else w, weights
    )


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def start(*arguments, env=None, cwd=ROOT):
    """Starts `python arguments` as a user would, with TensorFlow's logging left on."""
    clean = {k: v for k, v in os.environ.items() if k not in ("TF_CPP_MIN_LOG_LEVEL", "TF_CONFIG")}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=clean | {"PYTHONPATH": str(ROOT)} | (env or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def sheet(count, seed=0):
    """A curved surface in eight columns."""
    rng, axes = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, 8))
    flat = rng.uniform(-1.5, 1.5, (count, 2)) @ axes
    return np.sin(flat + np.arange(8)) + rng.normal(0, 0.02, (count, 8))


def autoregressive(count, memory, seed=0, columns=6):
    """Rows in time order, from a stationary Gaussian process."""
    shocks = np.random.default_rng(seed).normal(size=(count + 1000, columns))
    mix = np.random.default_rng(9).normal(size=(columns, columns))
    return lfilter([1], [1, -memory], shocks, axis=0)[1000:] @ mix


def density_only(x, **options):
    """A default fit that skips the components' stage."""
    with (
        mock.patch.object(TableFitter, "fit_components", lambda _, data, run: Outcome.linear(data)),
        warnings.catch_warnings(action="ignore"),
    ):
        return NeuralPCA(random_state=0, **options).fit(x)
