"""No source is ever held in memory whole. `benchmarks/scale.py` measures the commands at size."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image
from tfnpca._config import make_config
from tfnpca._frame import Frame, Summary

from tfnpca._fitting.batches import Batches, one_pass
from tfnpca._io import sources
from tfnpca._io.table import Reading


def as_npy(x, folder):
    np.save(folder / "x.npy", x.reshape(len(x), -1))
    return lambda: sources.open_file(folder / "x.npy", Reading(), share=0)


def as_parquet(x, folder):
    pd.DataFrame(x.reshape(len(x), -1)).add_prefix("c").to_parquet(folder / "x.parquet")
    return lambda: sources.open_file(folder / "x.parquet", Reading(), share=0)


def as_images(x, folder):
    for i, image in enumerate(x):
        Image.fromarray(image[..., 0]).save(folder / f"{i}.pgm")
    return lambda: sources.open_file(folder, Reading(), share=0)


def as_tfds(x, folder):
    tfds.dataset_builders.store_as_tfds_dataset(
        "noise",
        "1.0.0",
        tfds.features.FeaturesDict(
            {"image": tfds.features.Tensor(shape=x.shape[1:], dtype=np.uint8, encoding="bytes")}
        ),
        {"train": tf.data.Dataset.from_tensor_slices({"image": x})},
        data_dir=folder,
        disable_shuffling=True,
    )
    return lambda: sources.open_named("noise", folder, share=0)


@pytest.mark.parametrize("store", [as_npy, as_parquet, as_images, as_tfds])
def test_rows_reach_training_and_calibration_from_disk(store, tmp_path):
    x = np.random.default_rng(0).integers(256, size=(1500, 32, 32, 1), dtype=np.uint8)
    open_it = store(x, tmp_path)
    tracemalloc.start()
    try:
        rows = open_it().train
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        held = sum(
            trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces
        )
    finally:
        tracemalloc.stop()
    assert held < x.nbytes / 10

    frame = Frame.measure(
        Summary(rows.shape).add(rows), rows.shape, standardize=False, per_pixel=True
    )
    batches = Batches(rows, frame, make_config(rows.shape, len(rows), steps=3))
    streamed = batches.dataset(2, tf.distribute.InputContext()).get_single_element().clean
    flat = x.reshape(len(x), -1)
    np.testing.assert_allclose(
        streamed * frame.unit + frame.offset, flat[batches.positions(2)], atol=1e-3
    )
    chunks = list(one_pass(rows, frame, seed=0))
    assert len(chunks) > 1
    np.testing.assert_allclose(np.concatenate(chunks) * frame.unit + frame.offset, flat, atol=0.501)
