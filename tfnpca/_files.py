"""Writes that either happen whole or leave what was there before."""

import ctypes
import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfnpca._errors import InputError


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """A failed write, as on a full disk, does not say what it was writing. This adds `path`."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error


def check_replaceable(path: Path) -> None:
    """A mount point cannot be swapped for a finished copy."""
    path, table = path.resolve(), Path("/proc/self/mounts")  # it also lists mounts within one disk
    listed = f" {path} ".encode() in table.read_bytes() if table.exists() else False
    if listed or os.path.ismount(path):
        raise InputError(
            f"{path} is a mount point, such as a Docker volume, and cannot be replaced in one "
            "step. Mount a folder, and write to a name inside it."
        )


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
        with naming(path):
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
        with naming(path):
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
