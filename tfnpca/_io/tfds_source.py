"""Reads data sets of images of one size from TensorFlow Datasets, and downloads them if need be."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import tensorflow_datasets as tfds

from tfnpca._core.errors import InputError
from tfnpca._core.rows import check_width, is_image, spool
from tfnpca._io.dataset import Data, encode_labels

CONNECT_TIMEOUT = 10.0  # seconds; left to itself, TFDS retries for minutes
_BATCH_SIZE = 1024  # images that are copied at a time

# What the splits may be called, in order of preference.
_TRAINING_SPLITS = ("train", "training")
_TEST_SPLITS = ("test", "testing", "validation", "valid", "val", "dev", "eval")


def read_tfds(name: str, folder: Path | None) -> tuple[Data, int | None]:
    """The images, and the size of the training split if there is a test split too.

    Args:
        name: As TFDS takes it, perhaps followed by `@TRAIN,TEST` to name the splits.
        folder: Where prepared data sets are, if not in TFDS's own folder.
    """
    try:
        builder = _prepared_builder(name, folder)
        return _read_splits(builder, choose_splits(name, list(builder.info.splits)))
    except (InputError, ImportError):
        raise
    except Exception as error:  # what TFDS raises depends on the folder's format, and its damage
        raise InputError(
            f"TFDS cannot read {name} ({type(error).__name__}: {_first_line(error)}). "
            "Prepare it again with file_format='tfrecord', or save it as a folder of images."
        ) from error


def choose_splits(name: str, available: list[str]) -> list[str]:
    """The split to fit and, if there is one, that to test on. `data@fit,test` names them."""
    dataset, _, requested = name.partition("@")
    training = _preferred_split(_TRAINING_SPLITS, available)
    if requested:
        splits = requested.split(",")
    elif training:
        splits = training + _preferred_split(_TEST_SPLITS, available)
    else:
        splits = available

    most = 2 if requested or training else 1
    all_exist = len(set(splits) & set(available)) == len(splits)  # and none is named twice
    if len(splits) > most or not all_exist:
        raise InputError(
            "Cannot tell which splits to fit and to test on. "
            f"Use --dataset={dataset}@TRAIN,TEST with two of: {', '.join(available)}."
        )
    return splits


def _preferred_split(names: tuple[str, ...], available: list[str]) -> list[str]:
    """The first of `names` that is available, in any case, as a list of one or none."""
    return [split for name in names for split in available if split.lower() == name][:1]


def _prepared_builder(name: str, folder: Path | None) -> tfds.core.DatasetBuilder:
    builder = _find_builder(name.partition("@")[0], folder)
    features = builder.info.features
    shape = features["image"].shape if features is not None and "image" in features else None
    if shape is None or not is_image(shape) or None in shape:
        raise InputError(f"{name} is not a data set of images that all have one size.")
    check_width(shape)
    if not builder.is_prepared():
        _download(builder)
    return builder


def _find_builder(name: str, folder: Path | None) -> tfds.core.DatasetBuilder:
    # Otherwise TFDS asks Google Cloud Storage about every builder, even one that is prepared.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    known = tfds.list_builders(with_community_datasets=False)
    base_name = name.split(":")[0].split("/")[0]
    root = folder or Path(tfds.core.constants.DATA_DIR)
    has_folder = bool(base_name) and (root / base_name).is_dir()
    if base_name not in known and not has_folder:
        similar = difflib.get_close_matches(base_name, ["digits", "two_spirals", *known], n=1)
        hint = f"Did you mean {similar[0]}?" if similar else "For a file, use --data."
        raise InputError(f"Unknown data set {name!r}. {hint}")
    try:
        return tfds.builder(name, data_dir=str(root) if folder else None)
    except (ValueError, AssertionError, ImportError, tfds.core.DatasetNotFoundError) as error:
        raise InputError(f"TFDS cannot open {name}: {_first_line(error)}") from error


def _download(builder: tfds.core.DatasetBuilder) -> None:
    urls = list(builder.url_infos or ())
    failure = _connection_failure(urls[0]) if urls else None
    if not failure:
        try:
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
            return
        except Exception as error:  # TFDS lets through whatever its downloaders and builders raise
            failure = _first_line(error)
    advice = "Prepare it with TFDS on a machine that is online, or name a folder with --data-dir."
    if builder.name == "fashion_mnist":
        advice += " On Debian or Ubuntu: apt-get install dataset-fashion-mnist."
    raise InputError(f"{builder.name} is not here, and the download failed ({failure}). {advice}")


def _connection_failure(url: str) -> str | None:
    """Why the server of `url` does not answer, if it does not."""
    failure: str | None = "timed out"

    def connect() -> None:
        nonlocal failure
        try:
            with suppress(HTTPError):  # it answered, and may yet serve TFDS's own client
                urlopen(url, timeout=CONNECT_TIMEOUT).close()
            failure = None
        except (OSError, ValueError) as error:
            failure = str(getattr(error, "reason", error))

    thread = Thread(target=connect, daemon=True)  # a socket's timeout does not cover DNS
    thread.start()
    thread.join(CONNECT_TIMEOUT)
    return failure


def _read_splits(builder: tfds.core.DatasetBuilder, splits: list[str]) -> tuple[Data, int | None]:
    features = builder.info.features
    has_categorys = "label" in features and _is_integer_scalar(features["label"])
    stored_labels: list[int] = []

    def batches() -> Iterator[np.ndarray]:
        config = tfds.ReadConfig(try_autocache=False)
        for split in splits:
            for batch in builder.as_dataset(split, batch_size=_BATCH_SIZE, read_config=config):
                if has_categorys:
                    stored_labels.extend(batch["label"].numpy().tolist())
                yield batch["image"].numpy()

    images = spool(batches())
    labels = None
    classes: list[str] = []
    if has_categorys and isinstance(features["label"], tfds.features.ClassLabel):
        labels = np.array(stored_labels, np.int32)
        classes = list(features["label"].names)
    elif has_categorys:
        labels, classes = encode_labels([str(label) for label in stored_labels])

    available = builder.info.splits
    note = f"The splits are {', '.join(available)}. Fitting {' and testing on '.join(splits)}."
    training_rows = available[splits[0]].num_examples if len(splits) > 1 else None
    return Data(images, labels=labels, classes=classes, notes=[note]), training_rows


def _is_integer_scalar(feature: tfds.features.FeatureConnector) -> bool:
    return feature.shape == () and np.issubdtype(feature.np_dtype, np.integer)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
