"""Chooses the distribution strategy, which must be done before TensorFlow runs any operation."""

import json
import os

import tensorflow as tf

from tfnpca._core.errors import InputError, note


def choose_strategy(replicas: int | None) -> tf.distribute.Strategy:
    """Over the workers in `TF_CONFIG`, over `replicas` logical CPUs, or else over every GPU."""
    if json.loads(os.environ.get("TF_CONFIG") or "{}"):
        if replicas:
            raise InputError("--replicas does not go with TF_CONFIG, which names the workers.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    if replicas:
        _divide_cpu(replicas)
    devices = tf.config.list_logical_devices("CPU" if replicas else "GPU")
    names = [device.name for device in devices]
    return tf.distribute.MirroredStrategy(names or ["CPU:0"])


def _divide_cpu(replicas: int) -> None:
    note(f"Using {replicas} logical CPU devices.")
    tf.config.set_visible_devices([], "GPU")
    cpu = tf.config.list_physical_devices("CPU")[0]
    logical_cpus = [tf.config.LogicalDeviceConfiguration()] * replicas
    tf.config.set_logical_device_configuration(cpu, logical_cpus)


def wait_for_workers(strategy: tf.distribute.Strategy) -> None:
    """A worker that left early would look to the others like one that had crashed."""
    if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        ones = strategy.run(lambda: tf.ones([]))
        strategy.reduce("sum", ones, axis=None).numpy()  # the sum needs every worker
