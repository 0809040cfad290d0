"""Writes that either happen whole or leave what was there before.

A result is written under a hidden name beside its destination, flushed to disk, and then renamed.
A file takes its place in one step. A folder takes two, since the old one must first move aside. If
the process is killed between them, `whole_folder` finds the old one, and the next writer puts it
back.
"""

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
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a name to write to, with the same suffix, which replaces `path` on success."""
    target = path.resolve()
    partial = target.with_name(f".partial-{target.stem}{path.suffix}")
    with _only_writer(target):
        try:
            with path_in_errors(path):
                partial.unlink(missing_ok=True)
                partial.touch()
                # From the start, or a private file could be read while it is written.
                _inherit_permissions(target, partial, extra_bits=stat.S_IRUSR | stat.S_IWUSR)
                yield partial
                _sync(partial)
                _inherit_permissions(target, partial)
            with _refusing_mount_point(target):
                partial.replace(target)
            _sync(target.parent)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder to fill, which replaces `path` on success."""
    target = path.resolve()
    partial = target.with_name(f".partial-{target.name}")
    with _only_writer(target):
        _restore_previous(target)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(_previous(target), ignore_errors=True)
        partial.mkdir()
        try:
            _inherit_permissions(target, partial, extra_bits=stat.S_IRWXU)
            with path_in_errors(target):
                yield partial
                for entry in (*partial.rglob("*"), partial):
                    _sync(entry)
                    _inherit_permissions(target / entry.relative_to(partial), entry)
            _move_into_place(partial, target)
        finally:
            _restore_previous(target)
            shutil.rmtree(partial, ignore_errors=True)


def whole_folder(path: Path) -> Path:
    """`path` or, if a killed `atomic_folder` left nothing there, the folder that it moved aside."""
    if path.exists():
        return path
    previous = _previous(path.resolve())
    return previous if previous.exists() else path


def check_replaceable(path: Path) -> None:
    """Refuses a mount point before any work is done, since it cannot be renamed."""
    target = path.resolve()
    if os.path.ismount(target):
        raise _mount_point_error(target)


@contextmanager
def path_in_errors(path: Path | str) -> Iterator[None]:
    """A failed write, as on a full disk, does not say what it was writing. This adds `path`."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from error


def _previous(folder: Path) -> Path:
    """Where a folder lies while its replacement moves in."""
    return folder.with_name(f".previous-{folder.name}")


def _restore_previous(folder: Path) -> None:
    if _previous(folder).exists() and not folder.exists():
        _previous(folder).rename(folder)


def _move_into_place(partial: Path, target: Path) -> None:
    """Renames the folder `partial` to `target`. Any earlier folder ends up as `partial`."""
    replaces = target.exists()
    if replaces:
        with _refusing_mount_point(target):
            target.rename(_previous(target))
    partial.rename(target)
    _sync(target.parent)
    if replaces:  # under its present name, a half-deleted folder would pass for a whole one
        _previous(target).rename(partial)


def _mount_point_error(path: Path) -> InputError:
    return InputError(
        f"{path} is a mount point, such as a Docker volume, and cannot be replaced in one "
        "step. Mount a folder, and write to a name inside it."
    )


@contextmanager
def _refusing_mount_point(path: Path) -> Iterator[None]:
    """`os.path.ismount` misses a mount within one disk, which then fails to be renamed."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise _mount_point_error(path) from error
        raise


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


def _sync(path: Path) -> None:
    """Flushes a file, or a folder's list of names, to the disk."""
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit_permissions(old: Path, new: Path, *, extra_bits: int = 0) -> None:
    """Gives `new` the group and the mode of `old`, if there is one."""
    if not old.exists():
        return
    status = old.stat()
    if os.name == "posix":
        with suppress(PermissionError):  # only a member may give a file to a group
            os.chown(new, -1, status.st_gid)
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(status.st_mode) | extra_bits)
