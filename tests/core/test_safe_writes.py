"""Replacing a file or a folder keeps its permissions, and two writers never mix."""

import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tfnpca._core.files import atomic_file, atomic_folder


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("bits", [0o600, 0o440, 0o664])
def test_a_file_keeps_its_permissions_and_its_link(tmp_path, bits):
    (path := tmp_path / "t.csv").touch()
    path.chmod(bits)
    (link := tmp_path / "link.csv").symlink_to(path)
    with atomic_file(link) as partial:
        partial.write_text("new")
        assert mode(partial) & 0o077 == bits & 0o077
    assert (mode(path), path.read_text(), link.is_symlink()) == (bits, "new", True)


def test_a_folder_and_its_files_keep_their_permissions(tmp_path):
    (path := tmp_path / "model").mkdir(0o700)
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
