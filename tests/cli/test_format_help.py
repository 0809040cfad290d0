"""The help has its own lists of formats, which must keep up with the registry."""

import re

from tfnpca._cli.flags.apply import _TABLE_OUTPUT
from tfnpca._cli.flags.reading import FILE_HELP
from tfnpca._io import registry


def test_the_help_names_every_suffix():
    read = {suffix for reader in registry.READERS for suffix in reader.suffixes}
    assert read <= set(re.findall(r"\.\w+", FILE_HELP))
    assert set(registry.WRITERS) == set(re.findall(r"\.\w+", _TABLE_OUTPUT))
