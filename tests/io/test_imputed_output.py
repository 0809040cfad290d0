"""A table is written again with its missing values imputed, and every other cell as it was."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.settings import ReadSettings

NAN = np.nan
AUTO = ReadSettings(categorical="auto", missing="impute")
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


def impute(source, name, settings=AUTO, value=2.25):
    """Every missing cell gets `value`, or its column's second category."""
    data = read_data(source, settings)
    new = [1 if column in data.categories else value for column in data.columns]
    complete = np.array_split(np.where(np.isnan(data.values), new, data.values), 2)
    write_imputed(
        source, settings, data, complete, data.categories, output := source.with_name(name)
    )
    return output


def test_imputing_text_changes_only_the_missing_cells(table_file):
    source = table_file(
        ",id,n,kind,note,ok\n0,007,3750,a,NA,TRUE\n1,,NA,b,=x,\n2,009,1.50,?,,FALSE\n"
    )
    settings = ReadSettings(drop_columns=["id", "note"], categorical="auto", missing="impute")
    assert impute(source, "o.csv", settings).read_text().splitlines() == [
        ',"id","n","kind","note","ok"',
        '0,007,3750,"a","NA","TRUE"',
        '1,,2.25,"b","\'=x","TRUE"',
        '2,009,1.50,"b",,"FALSE"',
    ]
    columns = {"id": ["007", None, "009"], "n": [3750, 2.25, 1.5], "note": [None, "=x", None]}
    assert (
        pq.read_table(impute(source, "o.parquet", settings)).select([*columns]).to_pydict()
        == columns
    )
    page = openpyxl.load_workbook(impute(source, "o.xlsx", settings)).active
    assert [[cell.value for cell in page[c][1:]] for c in "BCE"] == list(columns.values())
    assert page["E3"].data_type == "s"
    with pytest.raises(InputError, match="no room for the text in kind"):
        impute(source, "o.npy", settings)
    german = table_file("a;b\n1,5;1.200\n;7\n")
    assert impute(german, "o.csv", ReadSettings(missing="impute", decimal="comma")).read_text() == (
        '"a";"b"\n1,5;1.200\n2,25;7\n'
    )


def test_imputing_parquet_keeps_every_type(table_file):
    frame = FRAME.assign(count=pd.array([1, 2, 3, None], "Int16")).set_axis(list("pqrs"))
    result = pd.read_parquet(impute(table_file(frame, "t.parquet"), "o.parquet"))
    missing = {"kind": "b2", "mass": 2.25, "tame": True, "count": 2}
    pd.testing.assert_frame_equal(result, frame.fillna(missing))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_imputing_typed_cells(table_file, name):
    source = table_file(FRAME, name)
    expected = FRAME.fillna({"kind": "b2", "mass": 2.25, "tame": True})
    rows = list(openpyxl.load_workbook(impute(source, "o.xlsx")).active.values)
    assert rows == [tuple(FRAME), *expected.itertuples(index=False)]
    table = pq.read_table(impute(source, "o.parquet"))
    assert table.to_pydict() == expected.to_dict("list") and table["tame"].type == pa.bool_()
    lines = impute(source, "o.csv").read_text().splitlines()
    assert lines[1] == '"2024-01-05 00:00:00","b10",3750,True,"12%",1'


def test_numbers_that_a_workbook_stores_as_text_are_imputed_as_numbers(table_file):
    source = table_file(pd.DataFrame({"a": ["1.5", None, 3], "b": [1, 2, 3]}), "t.xlsx")
    assert pq.read_table(impute(source, "o.parquet"))["a"].to_pylist() == [1.5, 2.25, 3]


def test_imputing_an_array(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, NAN], [3, 4]], np.float32))
    result = np.load(impute(tmp_path / "t.npy", "o.npy"))
    assert (result.tolist(), result.dtype) == ([[1, 2.25], [3, 4]], np.float32)


def test_a_transposed_table_has_labels_and_missing_values_too(table_file):
    path = table_file("gene_id,s1,s2,s3\ngroup,ill,ill,well\n7157,1,,3\n4149,4,5,6\n672,7,8,9\n")
    settings = ReadSettings("group", transpose=True, missing="impute")
    data = read_data(path, settings)
    assert (data.columns, data.labels.tolist()) == (["7157", "4149", "672"], [0, 0, 1])
    assert impute(path, "o.csv", settings).read_text().splitlines()[2] == '"s2","ill",2.25,5,8'


def test_times_in_nanoseconds_stay_times_in_a_workbook(table_file):
    source = table_file(FRAME.astype({"day": "datetime64[ns]"}), "t.parquet")
    rows = list(openpyxl.load_workbook(impute(source, "o.xlsx")).active.values)
    assert [row[0] for row in rows[1:]] == FRAME["day"].tolist()
