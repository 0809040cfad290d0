"""Measures time and memory, in this process or in a fresh one. Memory needs Linux."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parent.parent

# `peak_bytes` for a script, which must import nothing but what it measures.
_SCRIPT_PREAMBLE = """
import json, re, time

def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


class Stopwatch:
    """Times a `with` block.

    Attributes:
        seconds: By the clock.
        cpu_seconds: Of all this process's threads.
    """

    seconds: float
    cpu_seconds: float

    def __enter__(self) -> Self:
        self._cpu_start = time.process_time()
        self._start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._start
        self.cpu_seconds = time.process_time() - self._cpu_start


def mean_seconds(call: Callable[[], object], repeats: int = 1) -> float:
    with Stopwatch() as watch:
        for _ in range(repeats):
            call()
    return watch.seconds / repeats


def peak_bytes() -> int:
    """This process's peak resident memory. `ru_maxrss` would count its parent's too."""
    return _status_bytes("VmHWM", os.getpid())


def allocated_bytes(pid: int) -> int:
    """A process's resident memory, less the pages of mapped files, which the system may drop."""
    return _status_bytes("RssAnon", pid)


def peak_allocated_bytes(pid: int, is_running: Callable[[], bool], interval: float) -> int:
    """The most of `allocated_bytes`, read every `interval` seconds until the work ends."""
    peak = 0
    while is_running():
        peak = max(peak, allocated_bytes(pid))
        time.sleep(interval)
    return peak


def _status_bytes(field: str, pid: int) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(match[1]) if match else 0  # a process that has just ended has no such line


def in_fresh_process(function: Callable[[], T]) -> T:
    """The result of `function`, from a new process that imports only the function's module."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function)


def run_script(
    script: str, folder: Path, checkout: Path = CHECKOUT, env: Mapping[str, str] | None = None
) -> dict[str, float]:
    """Runs Python code in a new process, for measurements that include start-up.

    Args:
        script: It may use `time` and `peak_bytes()`, and must set `figures` to a dictionary.
        folder: The process's working folder.
        checkout: Where it imports tfnpca from.
        env: More environment variables.

    Returns:
        The script's `figures`.
    """
    paths = [str(checkout.resolve()), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, **(env or {}), "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    code = "\n".join([_SCRIPT_PREAMBLE, script, "print(json.dumps(figures))"])
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise SystemExit(process.stderr)
    return json.loads(process.stdout.splitlines()[-1])
