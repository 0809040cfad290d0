import gzip
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfnpca._config import make_config, padded_shape
from tfnpca._fitting.trainer import Trainer
from tfnpca._frame import Frame, Summary
from tfnpca._rows import Rows

ROOT = Path(__file__).parent.parent
TINY = {"hidden": 8, "outer_hidden": 8, "couplings": 2, "spline_couplings": 1}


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


def tiny_config(x, **settings):
    return make_config(x.shape[1:], len(x), **{**TINY, **settings})


def make_trainer(x, strategy=None, **settings):
    config, rows = tiny_config(x, **settings), Rows.of(x)
    summary = Summary(padded_shape(config, rows.shape)).add(rows)
    frame = Frame.measure(summary, rows.shape, standardize=False, per_pixel=config.starts_as_pca)
    return Trainer(rows, summary, frame, config, strategy or tf.distribute.get_strategy())


def shake(weights, size=0.1):
    """Moves weights off their start, where many layers are the identity."""
    rng = np.random.default_rng(0)
    for weight in weights:
        if weight.trainable:
            weight.assign_add(rng.normal(0, size, weight.shape).astype(weight.dtype.as_numpy_dtype))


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
