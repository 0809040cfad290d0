"""Fixed-size image data sets from TensorFlow Datasets."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import tensorflow_datasets as tfds

from tfnpca._core.errors import InputError
from tfnpca._core.rows import check_width, spool
from tfnpca._io.dataset import Data, number_labels

REACH_TIMEOUT = 10.0  # seconds; left to itself, TFDS retries for minutes
_SPLITS = ("train", "training"), ("test", "testing", "validation", "valid", "val", "dev", "eval")


def _builder(name: str, folder: Path | None) -> Any:
    # Otherwise TFDS asks Google Cloud Storage about every builder, even one that is prepared.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    known = tfds.list_builders(with_community_datasets=False)
    base = name.split(":")[0].split("/")[0]
    root = folder or Path(tfds.core.constants.DATA_DIR)
    if base not in known and not (base and (root / base).is_dir()):
        close = difflib.get_close_matches(base, ["digits", "two_spirals", *known], 1)
        hint = f"Did you mean {close[0]}?" if close else "For a file, use --data."
        raise InputError(f"Unknown data set {name!r}. {hint}")
    try:
        return tfds.builder(name, data_dir=str(root) if folder else None)
    except (ValueError, AssertionError, ImportError, tfds.core.DatasetNotFoundError) as error:
        raise InputError(f"TFDS cannot open {name}: {str(error).splitlines()[0]}") from error


def _unreachable(url: str) -> str | None:
    """Why the server of `url` does not answer, if it does not."""
    outcome: list[str | None] = ["timed out"]

    def ask() -> None:
        try:
            with suppress(HTTPError):  # it answered, and may yet serve TFDS's own client
                urlopen(url, timeout=REACH_TIMEOUT).close()
            outcome.append(None)
        except (OSError, ValueError) as error:
            outcome.append(str(getattr(error, "reason", error)))

    (thread := Thread(target=ask, daemon=True)).start()  # a socket's timeout does not cover DNS
    thread.join(REACH_TIMEOUT)
    return outcome[-1]


def _download(builder: Any) -> None:
    advice = "Prepare it with TFDS on a machine that is online, or name a folder with --data-dir."
    if builder.name == "fashion_mnist":
        advice += " On Debian or Ubuntu: apt-get install dataset-fashion-mnist."
    urls = list(builder.url_infos or ())
    if not (reason := urls and _unreachable(urls[0])):
        try:
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            return builder.download_and_prepare(download_config=config)
        except Exception as error:  # TFDS lets through whatever its downloaders and builders raise
            reason = str(error).strip().splitlines()[0]
    raise InputError(f"{builder.name} is not here, and the download failed ({reason}). {advice}")


def choose_splits(name: str, present: list[str]) -> list[str]:
    """The split to fit and, if there is one, to test on. `data@fit,test` names them."""
    name, _, asked = name.partition("@")
    train, test = ([s for n in names for s in present if s.lower() == n] for names in _SPLITS)
    chosen = asked.split(",") if asked else train[:1] + test[:1] if train else present
    if len(set(chosen) & set(present)) != len(chosen) or len(chosen) > 1 + bool(asked or train):
        advice = f"Use --dataset={name}@TRAIN,TEST with two of: {', '.join(present)}."
        raise InputError(f"Cannot tell which splits to fit and to test on. {advice}")
    return chosen


def read_tfds(name: str, folder: Path | None) -> tuple[Data, int | None]:
    """The images, and the size of the training split if there is a test split too."""
    try:
        return _read(name, folder)
    except (InputError, ImportError):
        raise
    except Exception as error:  # what TFDS raises depends on the folder's format, and its damage
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        advice = "Prepare it again with file_format='tfrecord', or save it as a folder of images."
        raise InputError(f"TFDS cannot read {name} ({reason}). {advice}") from error


def _read(name: str, folder: Path | None) -> tuple[Data, int | None]:
    builder = _builder(name.partition("@")[0], folder)
    features = builder.info.features
    shape = features["image"].shape if features is not None and "image" in features else None
    if shape is None or len(shape) != 3 or None in shape:
        raise InputError(f"{name} is not a data set of images that all have one size.")
    check_width(shape)
    if not builder.is_prepared():
        _download(builder)
    splits = builder.info.splits
    chosen, labels = choose_splits(name, list(splits)), list[int]()
    label = features["label"] if "label" in features else None  # noqa: SIM401 (it has no `get`)
    whole = label is not None and label.shape == () and np.issubdtype(label.np_dtype, np.integer)

    def chunks() -> Iterator[np.ndarray]:
        config = tfds.ReadConfig(try_autocache=False)
        for split in chosen:
            for batch in builder.as_dataset(split, batch_size=1024, read_config=config):
                labels.extend(batch["label"].numpy().tolist() if whole else ())
                yield batch["image"].numpy()

    values = spool(chunks())
    numbered, classes = number_labels(list(map(str, labels)))
    if isinstance(label, tfds.features.ClassLabel):
        numbered, classes = np.array(labels, np.int32), list(label.names)
    notes = [f"The splits are {', '.join(splits)}. Fitting {' and testing on '.join(chosen)}."]
    data = Data(values, labels=numbered if whole else None, classes=classes, notes=notes)
    return data, splits[chosen[0]].num_examples if chosen[1:] else None
