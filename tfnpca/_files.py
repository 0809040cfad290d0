"""Writes that either happen whole or leave what was there before."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a name to write to, with the same suffix, which replaces `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
        _sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step, where the system can (Linux's `renameat2`)."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return bool(rename and rename(here, bytes(first), here, bytes(second), exchange) == 0)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder to fill, which replaces `path` on success."""
    path = path.resolve()
    partial, previous = (path.with_name(f".{tag}-{path.name}") for tag in ("partial", "previous"))
    if previous.exists() and not path.exists():  # killed between the two renames below
        previous.rename(path)
    for leftover in (partial, previous):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for entry in (*partial.rglob("*"), partial):
            _sync(entry)
        if not path.exists():
            partial.rename(path)
        elif not _exchange(partial, path):
            path.rename(previous)
            partial.rename(path)
            shutil.rmtree(previous)
        _sync(path.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
