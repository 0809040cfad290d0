"""Writes that either happen whole or leave what was there before."""

import ctypes
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfnpca._core import deferred
from tfnpca._core.errors import InputError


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
def _only_writer(path: Path) -> Iterator[None]:
    """Waits for any other thread or process that is writing `path`.

    The system frees the lock of a writer that is killed, and the next one clears what it left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".lock-{path.name}")
    with deferred.filelock.FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # filelock allows for this, and on Windows does it itself
                lock.unlink()


def _inherit_permissions(old: Path, new: Path, *, plus: int = 0) -> None:
    """Gives `new` the group and the mode of `old`, if there is one, `plus` these bits."""
    if not old.exists():
        return
    status = old.stat()
    if os.name == "posix":
        with suppress(PermissionError):  # only a member may give a file to a group
            os.chown(new, -1, status.st_gid)
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(status.st_mode) | plus)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a name to write to, with the same suffix, which replaces `path` on success."""
    target = path.resolve()
    partial = target.with_name(f".partial-{target.stem}{path.suffix}")
    with _only_writer(target):
        try:
            with naming(path):
                partial.unlink(missing_ok=True)
                partial.touch()
                # From the start, or a private file could be read while it is written.
                _inherit_permissions(target, partial, plus=stat.S_IRUSR | stat.S_IWUSR)
                yield partial
                _sync(partial)
                _inherit_permissions(target, partial)
            partial.replace(target)
            _sync(target.parent)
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
    partial = path.with_name(f".partial-{path.name}")
    previous = path.with_name(f".previous-{path.name}")
    with _only_writer(path):
        if previous.exists() and not path.exists():  # killed between the two renames below
            previous.rename(path)
        for leftover in (partial, previous):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        try:
            _inherit_permissions(path, partial, plus=stat.S_IRWXU)
            with naming(path):
                yield partial
                for entry in (*partial.rglob("*"), partial):
                    _sync(entry)
                    _inherit_permissions(path / entry.relative_to(partial), entry)
            if not path.exists():
                partial.rename(path)
            elif not _exchange(partial, path):
                path.rename(previous)
                partial.rename(path)
                shutil.rmtree(previous)
            _sync(path.parent)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
