"""Results are written in every format, and read back."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.output import ModelOutput
from tfnpca._io.settings import ReadSettings
from tfnpca._io.writers import check_output, write

FRAME = pd.DataFrame({"a": [6.096, 3.158, 1.328], "b": [0.0, 1, 2]})
VALUES = FRAME.values.tolist()


def test_16_bits_are_written_or_said_to_be_cut(tmp_path):
    grey = np.array([0, 300, 40_001, 50_000], np.float32).reshape(1, 2, 2, 1)
    assert write(tmp_path / "grey", ModelOutput([grey], 1, (2, 2, 1), [], levels=(0, 50_000))) == []
    np.testing.assert_array_equal(read_data(tmp_path / "grey", ReadSettings()).values, grey)
    colour = ModelOutput([grey.repeat(3, -1)], 1, (2, 2, 3), [], levels=(0, 50_000))
    assert "cut to 8 bits" in write(tmp_path / "colour", colour)[0]
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "colour")
    data = read_data(tmp_path / "packed.zip", ReadSettings())
    assert (data.values[..., 0].ravel().tolist(), data.labels) == ([0, 2, 204, 255], None)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "parquet", "xlsx", "npy", "npz"])
def test_what_is_written_reads_back(tmp_path, suffix):
    chunks, carried = np.array_split(FRAME.values, 2), {"file": ["=x", "y z", "w"]}
    write(path := tmp_path / f"t.{suffix}", ModelOutput(chunks, 3, (2,), ["a", "b"], carried))
    assert read_data(path, ReadSettings()).values.tolist() == VALUES


def test_an_input_is_never_an_output(tmp_path):
    (source := tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "hard_link.csv").hardlink_to(source)
    for name, given in [("in", source), ("link", source), ("hard_link", source), ("in", tmp_path)]:
        with pytest.raises(InputError, match="is an input"):
            check_output(tmp_path / f"{name}.csv", images=False, overwrite=True, inputs=[given])


def test_a_sheet_keeps_an_infinite_score_as_text_and_a_missing_one_as_empty(tmp_path):
    scores = np.array([[-np.inf, 1], [np.nan, 2]])
    write(tmp_path / "t.xlsx", ModelOutput([scores], 2, (2,), ["a", "b"]))
    rows = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values)
    assert rows == [("a", "b"), ("-inf", 1), (None, 2)]
