import os
import tarfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# `make test` runs two workers, whose threads would only get in each other's way.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
import tensorflow as tf
from helpers import ROOT, curved
from hypothesis import settings

# Before any operation runs, so that tests can mirror over two devices.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mirrored():
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture(scope="session")
def trained():
    """A flow that has beaten PCA, fitted on a DataFrame."""
    import pandas as pd

    from tfnpca import NeuralPCA

    frame = pd.DataFrame(curved(1000), columns=["a", "=b", "<i>$c$"])
    return NeuralPCA(1, max_steps=300, random_state=0).fit(frame)


@pytest.fixture(scope="session")
def saved(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "curve"
    trained.save(folder)
    return folder


@pytest.fixture(scope="session")
def old_example(tmp_path_factory):
    """The folder of the example model that an earlier release shipped. It has no p-values."""
    folder = tmp_path_factory.mktemp("old_example")
    with tarfile.open(ROOT / "tests/released/example.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
