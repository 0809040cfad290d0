"""Gaps, labels, and wide, sparse or transposed tables, in and out."""

import argparse
import gzip
import json
from dataclasses import asdict

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from tfnpca._cli.flags.reading import add_reading_flags, reading_options
from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.imputed import write_imputed
from tfnpca._io.output import Result
from tfnpca._io.settings import ReadSettings
from tfnpca._io.writers import write

N = np.nan
MIXED = """\
day,kind,mass,tame,share,grade
2024-01-05,b10,3750,TRUE,12%,1
2024-01-06,b2,NA,false,15%,2.0
2024-01-07,,3.5,True,9%,1.0
2024-01-08,None,4,,11%,10
"""
AUTO = ReadSettings(categorical="auto", missing="impute")
CODES = [[2, 3750, 1, 1], [1, N, 0, 2], [N, 3.5, 1, 1], [0, 4, N, 10]]
LABELS = {"kind": ["None", "b2", "b10"], "tame": ["False", "True"]}
FRAME = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-05", periods=4),
        "kind": pd.Categorical(["b10", "b2", None, "None"], ["b2", "None", "b10"], ordered=True),
        "mass": np.array([3750, N, 3.5, 4], np.float32),
        "tame": pd.array([True, False, True, None], "boolean"),
        "share": ["12%", "15%", "9%", "11%"],
        "grade": [1, 2, 1, 10],
    }
)


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="t.csv"):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif name.endswith("parquet"):
            content.to_parquet(path, row_group_size=3)
        else:
            content.to_excel(path, index=False)
        return path

    return saved


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_every_format_gives_the_same_labels_and_gaps(saved, name):
    data = read_data(saved(MIXED if name == "t.csv" else FRAME, name), AUTO)
    assert (data.columns, data.categories) == (["kind", "mass", "tame", "grade"], LABELS)
    assert_array_equal(data.values, CODES)
    assert "day (such" in data.notes[0] and "share (such" in data.notes[0]
    assert "3 missing cells" in data.notes[1]


def test_named_columns_are_labels_even_if_numbers(saved):
    add_reading_flags(parser := argparse.ArgumentParser())
    args = parser.parse_args(["--categorical=grade,2", "--missing=drop"])
    reading = ReadSettings(**json.loads(json.dumps(asdict(ReadSettings(**reading_options(args))))))
    data = read_data(saved(MIXED), reading)
    assert data.categories == {"kind": ["None", "b10"], "grade": ["1", "10"]}  # of the rows left
    assert data.values.tolist() == [[1, 3750, 0], [0, 4, 1]]
    data = read_data(saved("zip,x\n007,1\n7,2\n7.0,3\n"), ReadSettings(categorical=[1]))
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
def test_a_refusal_names_the_column_and_the_option(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read_data(saved(text), ReadSettings(**options))


@pytest.mark.parametrize("top", ["q,r,s\n", "My survey\n\nq,r,s\n", ""])
def test_a_table_of_labels_alone(saved, top):
    rows = ["Average,x,y", "type: b,x,n", "*,z,y", "type: b,z,n", "Total,,", "Source: ours"]
    data = read_data(saved(top + "\n".join(rows)), ReadSettings(categorical="auto"))
    assert list(data.categories.values()) == [["*", "Average", "type: b"], ["x", "z"], ["n", "y"]]
    assert data.values.tolist() == [[1, 0, 1], [2, 0, 0], [0, 1, 1], [2, 1, 0]]


def test_labels_that_look_like_numbers_far_up_keep_their_spelling(saved, monkeypatch):
    monkeypatch.setattr("tfnpca._io.text._BLOCK", 2**8)
    data = read_data(saved("x,c\n" + "1,01\n" * 300 + "2,a\n" * 400), AUTO)
    assert data.categories == {"c": ["01", "a"]} and data.values[:, 1].sum() == 400


def test_labels_and_rows_that_deserve_a_look_are_named(saved):
    text = "k,a,b\n,mm,kg\ncafé,1,2\ncafe\u0301,3,4\nCafé,5,6\nx,7,8\nSeen in May\n"
    data = read_data(saved(text), AUTO)
    assert data.categories == {"k": ["Café", "Seen in May", "café", "x"]}
    for part in ("units: row 2", "one cell or none to go by: 7", "'Café' and 'café' in k"):
        assert part in " ".join(data.notes)


def test_a_typo_in_the_first_row_is_no_second_header(saved):
    with pytest.raises(InputError, match="Row 2, column a: 'about 1' is not a number"):
        read_data(saved("k,a,b\nx,about 1,2\n" + "y,3,4\nx,5,6\n" * 3), AUTO)


def test_arff_nominals(saved):
    head = "@attribute a {0,1}\n@attribute b real\n@attribute c {1-2-3,4-5-6}\n@data\n"
    data = read_data(saved(head + "1,2,1-2-3\n?,3,4-5-6\n0,?,1-2-3\n", "t.arff"), AUTO)
    assert data.categories == {"a": ["0", "1"], "c": ["1-2-3", "4-5-6"]}
    assert_array_equal(data.values, [[1, 2, 0], [N, 3, 1], [0, N, 0]])


@pytest.mark.parametrize("text", ["c,b,id,a\n,,p,x\n,,q,y\n", "x,NA,NA\ny,NA,NA\nx,,\n"])
def test_a_models_column_may_be_wholly_missing(saved, text):
    header = "yes" if text[0] == "c" else "no"
    options = {"wanted": ["a", "b", "c"], "categorical": ["a", "c"], "header": header}
    data = read_data(saved(text), ReadSettings(missing="impute", **options))
    assert (data.columns, data.categories) == (["a", "b", "c"], {"a": ["x", "y"], "c": []})
    assert_array_equal(data.values[:2], [[0, N, N], [1, N, N]])


@pytest.mark.parametrize("suffix", ["csv", "txt", "parquet", "xlsx"])
def test_written_labels_stay_text_and_read_back(tmp_path, suffix):
    values, labels = np.array([[0.5, 2], [1.5, N], [2.5, 0], [3.5, 1]]), ["007", "=x", "a b"]
    result = Result(np.array_split(values, 2), 4, (2,), ["x", "c"], categories={"c": labels})
    write(path := tmp_path / f"t.{suffix}", result)
    data = read_data(path, AUTO)
    assert data.categories == {"c": labels}
    assert_array_equal(data.values, values)
    if suffix == "csv":
        assert path.read_text().endswith('2.5,"007"\n3.5,"\'=x"\n')
    if suffix == "xlsx":
        assert [c.data_type for c in openpyxl.load_workbook(path).active["B"]] == list("ssnss")


def test_labels_in_numpy_files_and_too_many_columns_for_a_sheet(tmp_path):
    result = Result([np.array([[1.0, 5], [N, 6]])], 2, (2,), ["c", "v"], categories={"c": [*"ab"]})
    write(tmp_path / "t.npz", result)
    with np.load(tmp_path / "t.npz") as arrays:
        assert (arrays["x"].tolist(), arrays["c"].tolist()) == ([[5], [6]], ["b", ""])
    with pytest.raises(InputError, match="no room for the labels in c"):
        write(tmp_path / "t.npy", result)
    with pytest.raises(InputError, match="16,384 columns"):
        write(tmp_path / "t.xlsx", Result([], 1, (16_385,), list(map(str, range(16_385)))))
    assert [path.name for path in tmp_path.iterdir()] == ["t.npz"]


def fill(source, name, reading=AUTO, value=2.25):
    """Every gap gets `value`, or its column's second label."""
    data = read_data(source, reading)
    new = [1 if column in data.categories else value for column in data.columns]
    filled = np.array_split(np.where(np.isnan(data.values), new, data.values), 2)
    write_imputed(source, reading, data, filled, data.categories, output := source.with_name(name))
    return output


def test_filling_text_changes_only_the_gaps(saved):
    source = saved(",id,n,kind,note,ok\n0,007,3750,a,NA,TRUE\n1,,NA,b,=x,\n2,009,1.50,?,,FALSE\n")
    reading = ReadSettings(drop_columns=["id", "note"], categorical="auto", missing="impute")
    assert fill(source, "o.csv", reading).read_text().splitlines() == [
        ',"id","n","kind","note","ok"',
        '0,007,3750,"a","NA","TRUE"',
        '1,,2.25,"b","\'=x","TRUE"',
        '2,009,1.50,"b",,"FALSE"',
    ]
    columns = {"id": ["007", None, "009"], "n": [3750, 2.25, 1.5], "note": [None, "=x", None]}
    assert (
        pq.read_table(fill(source, "o.parquet", reading)).select([*columns]).to_pydict() == columns
    )
    page = openpyxl.load_workbook(fill(source, "o.xlsx", reading)).active
    assert [[cell.value for cell in page[c][1:]] for c in "BCE"] == list(columns.values())
    assert page["E3"].data_type == "s"
    with pytest.raises(InputError, match="no room for the text in kind"):
        fill(source, "o.npy", reading)
    german = saved("a;b\n1,5;1.200\n;7\n")
    assert fill(german, "o.csv", ReadSettings(missing="impute", decimal="comma")).read_text() == (
        '"a";"b"\n1,5;1.200\n2,25;7\n'
    )


def test_filling_parquet_keeps_every_type(saved):
    frame = FRAME.assign(count=pd.array([1, 2, 3, None], "Int16")).set_axis(list("pqrs"))
    result = pd.read_parquet(fill(saved(frame, "t.parquet"), "o.parquet"))
    gaps = {"kind": "b2", "mass": 2.25, "tame": True, "count": 2}
    pd.testing.assert_frame_equal(result, frame.fillna(gaps))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_filling_typed_cells(saved, name):
    source, expected = saved(FRAME, name), FRAME.fillna({"kind": "b2", "mass": 2.25, "tame": True})
    rows = list(openpyxl.load_workbook(fill(source, "o.xlsx")).active.values)
    assert rows == [tuple(FRAME), *expected.itertuples(index=False)]
    table = pq.read_table(fill(source, "o.parquet"))
    assert table.to_pydict() == expected.to_dict("list") and table["tame"].type == pa.bool_()
    lines = fill(source, "o.csv").read_text().splitlines()
    assert lines[1] == '"2024-01-05 00:00:00","b10",3750,True,"12%",1'


def test_numbers_that_a_workbook_stores_as_text_are_filled_as_numbers(saved):
    source = saved(pd.DataFrame({"a": ["1.5", None, 3], "b": [1, 2, 3]}), "t.xlsx")
    assert pq.read_table(fill(source, "o.parquet"))["a"].to_pylist() == [1.5, 2.25, 3]


def test_filling_an_array(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, N], [3, 4]], np.float32))
    result = np.load(fill(tmp_path / "t.npy", "o.npy"))
    assert (result.tolist(), result.dtype) == ([[1, 2.25], [3, 4]], np.float32)


COUNTS = np.array([[0, 5, 0, 1], [2, 0, 0, 0], [0, 0, 7, 1]])


@pytest.mark.parametrize("name", ["t.mtx", "t.mtx.gz", "t.npz"])
def test_sparse_files_stay_sparse(tmp_path, name):
    mmwrite(tmp_path / "t.mtx", sparse.coo_array(COUNTS))
    (tmp_path / "t.mtx.gz").write_bytes(gzip.compress((tmp_path / "t.mtx").read_bytes()))
    sparse.save_npz(tmp_path / "t.npz", sparse.csc_matrix(COUNTS))
    data = read_data(tmp_path / name, ReadSettings("-1", ["1"]))
    assert isinstance(data.values, sparse.csr_array) and data.labels.tolist() == [1, 0, 1]
    assert_array_equal(data.values.toarray(), COUNTS[:, 1:3])
    turned = read_data(tmp_path / name, ReadSettings(transpose=True, wanted=list("abc")))
    assert_array_equal(turned.values.toarray(), COUNTS.T)
    with pytest.raises(InputError, match="sparse"):
        write_imputed(tmp_path / name, ReadSettings(), data, [], {}, tmp_path / "o.csv")


def test_a_stored_nan_is_a_missing_cell(tmp_path):
    sparse.save_npz(path := tmp_path / "t.npz", sparse.csr_array([[0, 0], [1, N], [0, 6]]))
    results = {"impute": [[0, 0], [1, N], [0, 6]], "mean": [[0, 0], [1, 3], [0, 6]]}
    for missing, expected in (results | {"drop": [[0, 0], [0, 6]]}).items():
        assert_array_equal(
            read_data(path, ReadSettings(missing=missing)).values.toarray(), expected
        )
    with pytest.raises(InputError, match=r"Row 2, column column_2: .*--missing=impute"):
        read_data(path, ReadSettings())
    sparse.save_npz(path, sparse.csr_array([[0, 0], [np.inf, 1]]))
    with pytest.raises(InputError, match="Row 2, column column_1: the cell is not finite"):
        read_data(path, AUTO)


def test_dense_and_damaged_matrix_files(tmp_path):
    mmwrite(path := tmp_path / "t.mtx", COUNTS)
    assert_array_equal(read_data(path, ReadSettings(transpose=True)).values, COUNTS.T)
    head = "%%MatrixMarket matrix coordinate real general\n"
    for text, message in [
        (head + "2 2 3\n1 1 5\n", "not a whole Matrix Market"),
        (head + "2 2 1\n3 1 5\n", "not a whole Matrix Market"),
        (head + "2 900000000 1\n1 1 5\n", "limit"),
        ("a,b\n1,2\n", "not a whole Matrix Market"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_data(path, ReadSettings())
    np.savez(tmp_path / "t.npz", format="csr", shape=[1, 2], data=[1], indices=[9], indptr=[0, 1])
    with pytest.raises(InputError, match="not a whole sparse"):
        read_data(tmp_path / "t.npz", ReadSettings())


GENES = pd.DataFrame(COUNTS.T, ["TP53", "MAX", "TP53", "TP53.1"], ["s1", "s2", "s3"])


@pytest.mark.parametrize("name", ["t.csv", "r.txt", "t.parquet", "t.xlsx", "last.csv"])
def test_genes_as_rows(saved, name):
    frame = GENES.assign(about="a gene")
    forms = {"t.csv": frame.to_csv(), "r.txt": frame.to_csv(sep="\t")[1:], "t.parquet": frame}
    forms["last.csv"] = GENES.assign(symbol=GENES.index).to_csv(index=False)
    path = saved(forms.get(name, frame.reset_index()), name)
    data = read_data(path, ReadSettings(transpose=True, keep_columns=["sample"]))
    assert data.columns == ["TP53", "MAX", "TP53.2", "TP53.1"]
    assert (data.values.tolist(), data.carried) == (COUNTS.tolist(), {"sample": list(GENES)})
    data = read_data(path, ReadSettings(transpose=True, drop_columns=["s2", "MAX"]))
    assert data.values.tolist() == [[0, 0, 1], [0, 7, 1]]


def test_a_transposed_table_has_labels_and_gaps_too(saved):
    path = saved("gene_id,s1,s2,s3\ngroup,ill,ill,well\n7157,1,,3\n4149,4,5,6\n672,7,8,9\n")
    reading = ReadSettings("group", transpose=True, missing="impute")
    data = read_data(path, reading)
    assert (data.columns, data.labels.tolist()) == (["7157", "4149", "672"], [0, 0, 1])
    assert fill(path, "o.csv", reading).read_text().splitlines()[2] == '"s2","ill",2.25,5,8'


@pytest.mark.parametrize("mark", ",\t ")
def test_a_line_longer_than_the_csv_modules_limit(saved, mark):
    values = np.random.default_rng(0).normal(size=(3, 500))
    frame = pd.DataFrame(values).add_prefix("g" * 270)
    assert_array_equal(
        read_data(saved(frame.to_csv(sep=mark, index=False)), ReadSettings()).values, values
    )
