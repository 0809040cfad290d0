"""Categorical columns and their missing values, in and out."""

import argparse
import json
from dataclasses import asdict

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tfnpca._cli.flags.reading import add_reading_flags, reading_options
from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.output import ModelOutput
from tfnpca._io.parsing.lines import TextSizes
from tfnpca._io.settings import ReadSettings
from tfnpca._io.writers import write

NAN = np.nan
MIXED = """\
day,kind,mass,tame,share,grade
2024-01-05,b10,3750,TRUE,12%,1
2024-01-06,b2,NA,false,15%,2.0
2024-01-07,,3.5,True,9%,1.0
2024-01-08,None,4,,11%,10
"""
AUTO = ReadSettings(categorical="auto", missing="impute")
CODES = [[2, 3750, 1, 1], [1, NAN, 0, 2], [NAN, 3.5, 1, 1], [0, 4, NAN, 10]]
CATEGORIES = {"kind": ["None", "b2", "b10"], "tame": ["False", "True"]}
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-05", periods=4),
        "kind": pd.Categorical(["b10", "b2", None, "None"], ["b2", "None", "b10"], ordered=True),
        "mass": np.array([3750, NAN, 3.5, 4], np.float32),
        "tame": pd.array([True, False, True, None], "boolean"),
        "share": ["12%", "15%", "9%", "11%"],
        "grade": [1, 2, 1, 10],
    }
)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_every_format_gives_the_same_categories_and_missing_values(table_file, name):
    data = read_data(table_file(MIXED if name == "t.csv" else FRAME, name), AUTO)
    assert (data.columns, data.categories) == (["kind", "mass", "tame", "grade"], CATEGORIES)
    assert_array_equal(data.values, CODES)
    assert "day (such" in data.notes[0] and "share (such" in data.notes[0]
    assert "3 missing cells" in data.notes[1]


def test_named_columns_are_categorical_even_if_numbers(table_file):
    add_reading_flags(parser := argparse.ArgumentParser())
    args = parser.parse_args(["--categorical=grade,2", "--missing=drop"])
    settings = ReadSettings(**json.loads(json.dumps(asdict(ReadSettings(**reading_options(args))))))
    data = read_data(table_file(MIXED), settings)
    assert data.categories == {"kind": ["None", "b10"], "grade": ["1", "10"]}  # of the rows left
    assert data.values.tolist() == [[1, 3750, 0], [0, 4, 1]]
    data = read_data(table_file("zip,x\n007,1\n7,2\n7.0,3\n"), ReadSettings(categorical=[1]))
    assert (data.categories, data.values[:, 0].tolist()) == ({"zip": ["007", "7"]}, [0, 1, 1])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MIXED, {}, "Row 3, column mass: .*--missing=mean or --missing=impute"),
        (MIXED, {"categorical": "auto"}, "Row 3, column mass: .*=drop or --missing=impute"),
        (MIXED, {"categorical": "auto", "missing": "mean"}, "Row 4, column kind: .*=impute"),
        (MIXED, {"categorical": ["kind"], "label_column": "kind"}, "names kind, which is not"),
        ("a,b\n1,\n,2\n3,\n", {"missing": "drop"}, "--missing=impute.*Column b"),
        ("a,b\n1,2\n3,oops\n5,6\n", {"categorical": "auto"}, "column b: 'oops'.*--categorical"),
        ("a,b\nx,y\nz,w\n", {}, "No column holds numbers.*--categorical"),
    ],
)
def test_a_refusal_names_the_column_and_the_option(table_file, text, options, message):
    with pytest.raises(InputError, match=message):
        read_data(table_file(text), ReadSettings(**options))


@pytest.mark.parametrize("top", ["q,r,s\n", "My survey\n\nq,r,s\n", ""])
def test_a_table_of_categories_alone(table_file, top):
    rows = ["Average,x,y", "type: b,x,n", "*,z,y", "type: b,z,n", "Total,,", "Source: ours"]
    data = read_data(table_file(top + "\n".join(rows)), ReadSettings(categorical="auto"))
    assert list(data.categories.values()) == [["*", "Average", "type: b"], ["x", "z"], ["n", "y"]]
    assert data.values.tolist() == [[1, 0, 1], [2, 0, 0], [0, 1, 1], [2, 1, 0]]


def test_categories_that_look_like_numbers_far_up_keep_their_spelling(table_file, monkeypatch):
    monkeypatch.setattr("tfnpca._io.parsing.lines.SIZES", TextSizes(block=2**8))
    data = read_data(table_file("x,c\n" + "1,01\n" * 300 + "2,a\n" * 400), AUTO)
    assert data.categories == {"c": ["01", "a"]} and data.values[:, 1].sum() == 400


def test_categories_and_rows_that_deserve_a_look_are_named(table_file):
    text = "k,a,b\n,mm,kg\ncafé,1,2\ncafe\u0301,3,4\nCafé,5,6\nx,7,8\nSeen in May\n"
    data = read_data(table_file(text), AUTO)
    assert data.categories == {"k": ["Café", "Seen in May", "café", "x"]}
    for part in ("units: row 2", "only one cell to go by: 7", "'Café' and 'café' in k"):
        assert part in " ".join(data.notes)


def test_a_typo_in_the_first_row_is_no_second_header(table_file):
    with pytest.raises(InputError, match="Row 2, column a: 'about 1' is not a number"):
        read_data(table_file("k,a,b\nx,about 1,2\n" + "y,3,4\nx,5,6\n" * 3), AUTO)


def test_arff_nominals(table_file):
    head = "@attribute a {0,1}\n@attribute b real\n@attribute c {1-2-3,4-5-6}\n@data\n"
    data = read_data(table_file(head + "1,2,1-2-3\n?,3,4-5-6\n0,?,1-2-3\n", "t.arff"), AUTO)
    assert data.categories == {"a": ["0", "1"], "c": ["1-2-3", "4-5-6"]}
    assert_array_equal(data.values, [[1, 2, 0], [NAN, 3, 1], [0, NAN, 0]])


@pytest.mark.parametrize("text", ["c,b,id,a\n,,p,x\n,,q,y\n", "x,NA,NA\ny,NA,NA\nx,,\n"])
def test_a_models_column_may_be_wholly_missing(table_file, text):
    header = "yes" if text[0] == "c" else "no"
    options = {"wanted": ["a", "b", "c"], "categorical": ["a", "c"], "header": header}
    data = read_data(table_file(text), ReadSettings(missing="impute", **options))
    assert (data.columns, data.categories) == (["a", "b", "c"], {"a": ["x", "y"], "c": []})
    assert_array_equal(data.values[:2], [[0, NAN, NAN], [1, NAN, NAN]])


@pytest.mark.parametrize("suffix", ["csv", "txt", "parquet", "xlsx"])
def test_written_categories_stay_text_and_read_back(tmp_path, suffix):
    values, categories = np.array([[0.5, 2], [1.5, NAN], [2.5, 0], [3.5, 1]]), ["007", "=x", "a b"]
    result = ModelOutput(
        np.array_split(values, 2), 4, (2,), ["x", "c"], categories={"c": categories}
    )
    write(path := tmp_path / f"t.{suffix}", result)
    data = read_data(path, AUTO)
    assert data.categories == {"c": categories}
    assert_array_equal(data.values, values)
    if suffix == "csv":
        assert path.read_text().endswith('2.5,"007"\n3.5,"\'=x"\n')
    if suffix == "xlsx":
        assert [c.data_type for c in openpyxl.load_workbook(path).active["B"]] == list("ssnss")


def test_categories_in_numpy_files_and_too_many_columns_for_a_sheet(tmp_path):
    result = ModelOutput(
        [np.array([[1.0, 5], [NAN, 6]])], 2, (2,), ["c", "v"], categories={"c": [*"ab"]}
    )
    write(tmp_path / "t.npz", result)
    with np.load(tmp_path / "t.npz") as arrays:
        assert (arrays["x"].tolist(), arrays["c"].tolist()) == ([[5], [6]], ["b", ""])
    with pytest.raises(InputError, match="no room for the categories in c"):
        write(tmp_path / "t.npy", result)
    with pytest.raises(InputError, match="16,384 columns"):
        write(tmp_path / "t.xlsx", ModelOutput([], 1, (16_385,), list(map(str, range(16_385)))))
    assert [path.name for path in tmp_path.iterdir()] == ["t.npz"]
