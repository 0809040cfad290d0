"""Named data sets. Every download here goes to a server on the loopback address."""

import functools
import hashlib
import http.server
import socket
import threading

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import blobs, write_idx
from tensorflow_datasets.image_classification import mnist

from tfnpca._core.errors import InputError
from tfnpca._io import sources, tfds_source
from tfnpca._io.settings import ReadSettings

IMAGES = blobs(30, side=28)
LABELS = np.arange(30) % 10


@pytest.fixture
def idx_folder(tmp_path):
    folder = tmp_path / "idx"
    folder.mkdir()
    for split, part in (("train", slice(20)), ("t10k", slice(20, 30))):
        write_idx(folder / f"{split}-images-idx3-ubyte.gz", IMAGES[part, ..., 0])
        write_idx(folder / f"{split}-labels-idx1-ubyte.gz", LABELS[part])
    return folder


@pytest.fixture
def point_tfds_at(idx_folder, tmp_path, monkeypatch):
    """Makes TFDS's own Fashion-MNIST builder fetch our few images from a loopback port."""

    def point(port):
        url, infos = f"http://127.0.0.1:{port}/", {}
        for path in idx_folder.iterdir():
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            infos[url + path.name] = tfds.download.checksums.UrlInfo(
                path.stat().st_size, digest, path.name
            )
        monkeypatch.setattr(mnist.FashionMNIST, "URL", url)
        monkeypatch.setattr(mnist.FashionMNIST, "url_infos", infos, raising=False)

    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 20)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 10)
    monkeypatch.setattr(sources, "SYSTEM_FOLDERS", {})
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return point


def test_idx_files_are_found_in_the_system_folder(idx_folder, monkeypatch):
    monkeypatch.setitem(sources.SYSTEM_FOLDERS, "fashion_mnist", idx_folder)
    dataset = sources.open_named("fashion_mnist")
    np.testing.assert_array_equal(dataset.test.take(), IMAGES[20:])
    np.testing.assert_array_equal(dataset.labels_of(dataset.train), LABELS[:20])


def test_a_lone_pair_gets_a_seeded_split_that_its_source_finds_again(idx_folder):
    for path in idx_folder.glob("t10k*"):
        path.unlink()
    dataset = sources.open_named("mnist", idx_folder, halve=True)
    assert (len(dataset.train), len(dataset.test), dataset.train.shape) == (16, 4, (14, 14, 1))
    assert not set(dataset.train.index) & set(dataset.test.index)
    assert dataset.data.values[3, 7, 7, 0] == np.rint(IMAGES[3, 14:16, 14:16].mean())
    np.testing.assert_array_equal(
        sources.open_source(dataset.source, None, idx_folder).test.take(), dataset.test.take()
    )


def test_a_truncated_idx_file_is_named(idx_folder):
    path = idx_folder / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"train-images.* is damaged"):
        sources.open_named("mnist", idx_folder)


@pytest.mark.slow
def test_tfds_downloads_once_and_then_works_offline(idx_folder, point_tfds_at):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=idx_folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        point_tfds_at(server.server_port)
        try:
            sources.open_named("fashion_mnist")
        finally:
            server.shutdown()
    dataset = sources.open_named("fashion_mnist")
    label_of_image = {
        x.tobytes(): y
        for x, y in zip(dataset.test.take(), dataset.labels_of(dataset.test), strict=True)
    }
    assert label_of_image == {x.tobytes(): y for x, y in zip(IMAGES[20:], LABELS[20:], strict=True)}


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_a_failed_download_says_how_to_get_the_data(point_tfds_at, monkeypatch, listens, reason):
    monkeypatch.setattr(tfds_source, "CONNECT_TIMEOUT", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        point_tfds_at(silent.getsockname()[1])
        with pytest.raises(InputError, match=f"{reason}.*--data-dir.*dataset-fashion-mnist"):
            sources.open_named("fashion_mnist")


@pytest.mark.parametrize(
    ("name", "message"),
    [("fashion_minst", "Did you mean fashion_mnist"), ("cats_vs_dogs", "all have one size")],
)
def test_a_wrong_name_is_refused_before_any_download(name, message, monkeypatch):
    monkeypatch.delattr(tfds_source, "_download")
    with pytest.raises(InputError, match=message):
        sources.open_named(name)


def test_the_spirals_follow_their_formula():
    data = sources.two_spirals(40_000)
    x, y = (data.values * (1 - 2 * data.labels[:, None]) - 0.125).T
    # Each point is at half its angle from the centre, and the angle is 2π√u.
    assert np.mean(np.hypot(x, y)) == pytest.approx(np.pi * 2 / 3, abs=0.02)
    assert np.mean(np.cos(np.arctan2(y, -x) - 2 * np.hypot(x, y))) > 0.9


@pytest.mark.parametrize(
    ("name", "present", "chosen"),
    [
        ("x", ["validation", "test", "train"], ["train", "test"]),
        ("x", ["val", "Train"], ["Train", "val"]),
        ("x", ["extra", "train"], ["train"]),
        ("x", ["all"], ["all"]),
        ("x@b,a", ["a", "b", "train"], ["b", "a"]),
    ],
)
def test_splits_are_chosen_by_name(name, present, chosen):
    assert tfds_source.choose_splits(name, present) == chosen


@pytest.mark.parametrize("name", ["x", "x@c", "x@a,a"])
def test_unclear_splits_are_asked_about(name):
    with pytest.raises(InputError, match=r"--dataset=x@TRAIN,TEST .*: a, test"):
        tfds_source.choose_splits(name, ["a", "test"])


def test_a_prepared_folder_gives_its_training_split_and_integer_labels(tmp_path):
    image = tfds.features.Tensor(shape=IMAGES.shape[1:], dtype=np.uint8, encoding="bytes")
    splits = {
        split: tf.data.Dataset.from_tensor_slices({"image": IMAGES[at], "label": LABELS[at] * 5})
        for split, at in (("test", slice(20, 30)), ("training", slice(20)))
    }
    features = tfds.features.FeaturesDict({"image": image, "label": np.int64})
    tfds.dataset_builders.store_as_tfds_dataset(
        "spots", "1.0.0", features, splits, data_dir=tmp_path, disable_shuffling=True
    )
    dataset = sources.open_named("spots", tmp_path)
    np.testing.assert_array_equal(dataset.train.take(), IMAGES[:20])
    assert [int(dataset.data.classes[i]) for i in dataset.data.labels] == list(LABELS * 5)
    assert "Fitting training and testing on test" in dataset.data.notes[0]
    assert len(sources.open_named("spots@test,training", tmp_path).train) == 10


@pytest.mark.slow
def test_a_prepared_folder_that_cannot_be_read_gets_our_own_error(tmp_path):
    features = tfds.features.FeaturesDict(
        {"image": tfds.features.Tensor(shape=IMAGES.shape[1:], dtype=np.uint8, encoding="bytes")}
    )
    splits = {"train": tf.data.Dataset.from_tensor_slices({"image": IMAGES})}
    tfds.dataset_builders.store_as_tfds_dataset(
        "spots", "1.0.0", features, splits, data_dir=tmp_path, disable_shuffling=True
    )
    (shard,) = tmp_path.rglob("*.tfrecord*")
    shard.write_bytes(shard.read_bytes()[:99])
    with pytest.raises(InputError, match=r"TFDS cannot read spots.*Prepare it again"):
        sources.open_named("spots", tmp_path)
    with pytest.raises(InputError, match=r"TFDS folder.*--dataset"):
        sources.open_file(tmp_path / "spots", ReadSettings())
