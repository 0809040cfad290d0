"""The help names a few common formats. The registry is the only list of them all."""

import re

import pytest

from tfnpca._cli.flags.apply import _TABLE_OUTPUT
from tfnpca._cli.flags.reading import FILE_HELP
from tfnpca._io import registry
from tfnpca._io.writers import check_output


def suffixes_in(text):
    return set(re.findall(r"(?<!\w)\.\w+", text))


def test_the_help_names_only_formats_that_exist():
    read = {suffix for reader in registry.READERS for suffix in reader.suffixes}
    assert suffixes_in(FILE_HELP) - read == {".csv"}  # delimited text is whatever no reader claims
    assert suffixes_in(_TABLE_OUTPUT) <= set(registry.WRITERS)


def test_an_unknown_suffix_gets_the_list_of_the_registry(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.WRITERS, ".new", print)
    with pytest.raises(ValueError, match="must be a file ending in") as error:
        check_output(tmp_path / "z.unknown", images=False, overwrite=False)
    assert suffixes_in(str(error.value)) == set(registry.WRITERS)
