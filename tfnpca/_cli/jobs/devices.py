"""Chooses the distribution strategy. It must be made before TensorFlow runs any operation."""

import json
import os

import tensorflow as tf

from tfnpca._core.errors import InputError, note


def choose_strategy(replicas: int | None) -> tf.distribute.Strategy:
    if json.loads(os.environ.get("TF_CONFIG") or "{}"):
        if replicas:
            raise InputError("--replicas does not go with TF_CONFIG, which names the workers.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    if replicas:
        note(f"Using {replicas} logical CPU devices.")
        cpus = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_visible_devices([], "GPU")
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)
    names = [device.name for device in tf.config.list_logical_devices("CPU" if replicas else "GPU")]
    return tf.distribute.MirroredStrategy(names or ["CPU:0"])


def wait_for_workers(strategy: tf.distribute.Strategy) -> None:
    """A worker that left early would look to the others like one that had crashed."""
    if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        strategy.reduce("sum", strategy.run(lambda: tf.ones([])), axis=None).numpy()
