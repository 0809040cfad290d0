"""Starts TensorFlow as a program wants it: quietly, and with settings for the whole process."""

import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfnpca._core import deferred
from tfnpca._core.errors import note

_STDERR = 2  # the file descriptor

# The options of glibc's `mallopt`, as malloc.h numbers them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8
_FREE_BYTES_TO_KEEP = 2**30


def start_tensorflow() -> None:
    """Imports TensorFlow without its start-up noise, and says where it will run.

    Call it before anything else imports TensorFlow. After that it does nothing.
    """
    if sys.modules.get("tensorflow") is not None:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it reserves all of each GPU
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _keep_freed_memory()

    with _stderr_discarded():  # some lines are written before any log level is read
        tf = deferred.load("tensorflow", task="This command")
        gpus = tf.config.list_physical_devices("GPU")
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"(tensorflow|tf_keras|keras)")
    tf.config.experimental.enable_tensor_float_32_execution(False)  # it would spoil the inverse

    devices = []
    for number, gpu in enumerate(gpus):
        name = tf.config.experimental.get_device_details(gpu).get("device_name")
        devices.append(f"GPU {number} ({name or 'unnamed'})")
    note(f"Device: {', '.join(devices) or 'CPU'}.")


@contextmanager
def _stderr_discarded() -> Iterator[None]:
    """Unlike `contextlib.redirect_stderr`, this also silences C++ code."""
    sys.stderr.flush()
    original = os.dup(_STDERR)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then faults them in again."""
    if sys.platform != "linux":
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is None:  # another C library
        return
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, _FREE_BYTES_TO_KEEP)
