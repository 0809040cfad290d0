"""Replacing a file or a folder keeps its permissions, and never loses or mixes what was there."""

import errno
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import finish, start

from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file, atomic_folder, whole_folder


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("bits", [0o600, 0o440, 0o664])
def test_a_file_keeps_its_permissions_and_its_link(tmp_path, bits):
    path = tmp_path / "t.csv"
    path.touch()
    path.chmod(bits)
    link = tmp_path / "link.csv"
    link.symlink_to(path)
    with atomic_file(link) as partial:
        partial.write_text("new")
        assert mode(partial) & 0o077 == bits & 0o077
    assert (mode(path), path.read_text(), link.is_symlink()) == (bits, "new", True)


def test_a_folder_and_its_files_keep_their_permissions(tmp_path):
    path = tmp_path / "model"
    path.mkdir(0o700)
    (path / "weights").touch(0o600)
    with atomic_folder(path) as partial:
        assert mode(partial) == 0o700
        (partial / "weights").write_text("new")
    assert (mode(path), mode(path / "weights")) == (0o700, 0o600)


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
def test_writers_to_one_path_do_not_mix(tmp_path, atomic):
    def text_in(path):
        return path / "text" if atomic is atomic_folder else path

    def write(letter):
        with atomic(tmp_path / "out") as partial:
            for _ in range(5):
                with text_in(partial).open("a") as file:
                    file.write(letter)
                time.sleep(0.002)
        return text_in(tmp_path / "out").read_text()

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(write, "abcdefgh"))
    assert all(text == text[0] * 5 for text in seen)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "weights").write_text("old")
    return folder


# Dies, with no clean-up, just before the rename of this number.
DYING_WRITER = """
import os, sys
from pathlib import Path
from tfnpca._core.files import atomic_folder

renames = []
rename = Path.rename

def rename_or_die(source, target):
    renames.append(source)
    if len(renames) == int(sys.argv[2]):
        os._exit(9)
    return rename(source, target)

Path.rename = rename_or_die
with atomic_folder(Path(sys.argv[1])) as partial:
    (partial / "weights").write_text("new")
"""


@pytest.mark.parametrize(("rename", "survivor"), [(1, "old"), (2, "old"), (3, "new")])
def test_a_killed_writer_leaves_a_whole_folder(model, rename, survivor):
    finish(start("-c", DYING_WRITER, model, rename), status=9)
    assert (whole_folder(model) / "weights").read_text() == survivor

    with pytest.raises(KeyboardInterrupt), atomic_folder(model):  # the next writer tidies up
        raise KeyboardInterrupt
    assert (model / "weights").read_text() == survivor
    assert list(model.parent.iterdir()) == [model]


def fail_to_rename(monkeypatch, name, error):
    rename = Path.rename

    def rename_or_fail(source, target):
        if source.name == name:
            raise error
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)


def test_an_interrupt_between_the_renames_puts_the_old_folder_back(model, monkeypatch):
    fail_to_rename(monkeypatch, ".partial-model", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt), atomic_folder(model):
        pass
    assert (model / "weights").read_text() == "old"
    assert list(model.parent.iterdir()) == [model]


def test_a_mount_point_that_only_the_rename_finds_is_named_as_one(model, monkeypatch):
    fail_to_rename(monkeypatch, "model", OSError(errno.EBUSY, "Device or resource busy"))
    with pytest.raises(InputError, match="model is a mount point"), atomic_folder(model):
        pass
    assert (model / "weights").read_text() == "old"
