"""What the commands share."""

import argparse
import ctypes
import logging
import math
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tfnpca._core.errors import note


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, and takes no abbreviations, which new flags would break."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
        return int(text)

    return parse


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return float(text)


def name_list(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def start_tensorflow() -> None:
    """Imports TensorFlow without its start-up noise, and says where it will run."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it reserves all of each GPU
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _keep_freed_memory()
    sys.stderr.flush()
    original = os.dup(2)  # some lines are written before any log level is read
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        gpus = tf.config.list_physical_devices("GPU")
    finally:
        os.dup2(original, 2)
        os.close(original)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"(tensorflow|tf_keras|keras)")
    tf.config.experimental.enable_tensor_float_32_execution(False)  # it would spoil the inverse
    names = [tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in gpus]
    found = ", ".join(f"GPU {i} ({name or 'unnamed'})" for i, name in enumerate(names))
    note(f"Device: {found or 'CPU'}.")


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then faults them in again."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt is not None:
        arena_max, mmap_max, trim_threshold = -8, -4, -1
        for option, value in ((arena_max, 1), (mmap_max, 0), (trim_threshold, 2**30)):
            mallopt(option, value)
