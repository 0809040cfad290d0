"""No source is ever held in memory whole. The benchmarks measure the commands at size."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

from tfnpca._components.choice import choose_fitter
from tfnpca._components.settings import FitSettings
from tfnpca._io import sources
from tfnpca._io.settings import ReadSettings
from tfnpca._model.pipeline import fit_model
from tfnpca._training.run import Run


def as_npy(x, folder):
    np.save(folder / "x.npy", x.reshape(len(x), -1))
    return lambda: sources.open_file(folder / "x.npy", ReadSettings(), share=0)


def as_parquet(x, folder):
    pd.DataFrame(x.reshape(len(x), -1)).add_prefix("c").to_parquet(folder / "x.parquet")
    return lambda: sources.open_file(folder / "x.parquet", ReadSettings(), share=0)


def as_images(x, folder):
    for i, image in enumerate(x):
        Image.fromarray(image[..., 0]).save(folder / f"{i}.pgm")
    return lambda: sources.open_file(folder, ReadSettings(), share=0)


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


SLOW_STORES = as_parquet, as_images, as_tfds


@pytest.mark.parametrize(
    "store", [as_npy, *(pytest.param(s, marks=pytest.mark.slow) for s in SLOW_STORES)]
)
def test_the_peak_memory_of_reading_and_fitting_does_not_follow_the_rows(
    store, tmp_path, monkeypatch
):
    def peak(count):
        x = np.random.default_rng(0).integers(256, size=(count, 16, 16, 1), dtype=np.uint8)
        (tmp_path / str(count)).mkdir()
        open_it = store(x, tmp_path / str(count))
        tracemalloc.start()
        try:
            rows = open_it().train
            fit = fit_model(
                choose_fitter(FitSettings(steps=0), rows.shape, count), rows, None, Run()
            )
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        np.testing.assert_allclose(fit.summary.mean, x.mean(axis=0).ravel())
        return peak_bytes

    monkeypatch.setattr("tfnpca._core.rows._CHUNK_VALUES", 1)
    # Validation holds up to 2,000 rows, so these tests leave it out.
    monkeypatch.setattr("tfnpca._components.training_data._VALIDATION_SHARE", 0)
    monkeypatch.setattr("tfnpca._density.training_table._MAX_ROWS", 900)  # it takes a sample
    small = peak(1200)
    large = peak(4800)
    assert large - small < 3600 * 256 * 8 / 4  # a quarter of the added rows as float64
