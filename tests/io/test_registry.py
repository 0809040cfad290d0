"""A format that is only added to the registry works with everything else."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

from tfnpca._io import registry
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.output import ModelOutput
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table
from tfnpca._io.writers import check_output, write

COLUMNS = {"id": ["p", "q", "r"], "mass": [1.5, -1.0, 4.0], "kind": ["b", "a", "b"]}


def open_feather(path, settings):
    stored = pyarrow.feather.read_table(path)
    return Table.from_arrow(stored.schema, stored.to_batches)


def write_feather(path, output):
    pyarrow.feather.write_feather(pa.concat_tables(output.arrow_tables()), path)


@pytest.fixture(autouse=True)
def feather_format(monkeypatch):
    reader = registry.Reader(open_feather, suffixes=(".feather",))
    monkeypatch.setattr(registry, "READERS", (*registry.READERS, reader))
    monkeypatch.setitem(registry.WRITERS, ".feather", write_feather)


def test_a_new_format_is_unpacked_read_with_flags_and_imputed(tmp_path):
    plain = tmp_path / "t.feather"
    pyarrow.feather.write_feather(pa.table(COLUMNS), plain)
    source = tmp_path / "t.feather.gz"
    source.write_bytes(gzip.compress(plain.read_bytes()))
    settings = ReadSettings(categorical=["kind"], na_values=["-1"], missing="impute")

    data = read_data(source, settings)
    assert data.categories == {"kind": ["a", "b"]}
    np.testing.assert_array_equal(data.values, [[1.5, 1], [np.nan, 0], [4, 1]])

    output = tmp_path / "imputed.feather"
    complete = np.nan_to_num(data.values, nan=2.5)
    write_imputed(source, settings, data, [complete], data.categories, output)
    assert pyarrow.feather.read_table(output).to_pydict() == COLUMNS | {"mass": [1.5, 2.5, 4]}


def test_a_new_format_takes_a_result(tmp_path):
    output = tmp_path / "z.feather"
    check_output(output, images=False, overwrite=False)
    write(output, ModelOutput([np.eye(2)], 2, (2,), ["z1", "z2"]))
    assert pyarrow.feather.read_table(output).to_pydict() == {"z1": [1, 0], "z2": [0, 1]}
