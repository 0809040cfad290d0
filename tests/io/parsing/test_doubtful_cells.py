"""What the readers take a column or a row for, and what they ask about."""

import argparse
import re
import shlex
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, load_iris, load_wine

from tfnpca._cli.flags import train
from tfnpca._cli.flags.reading import reading_options
from tfnpca._columns.roles import in_different_units
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

VALUES = np.random.default_rng(0).normal([10, 200, 3], [1, 20, 0.5], (30, 3)).round(2)
DAYS = [f"2021-03-{day:02}" for day in range(1, 31)]
ROWS = [",".join([day, *map(str, row)]) for day, row in zip(DAYS, VALUES, strict=True)]
HEADER = "day,a,b,c"
SHARED = ROOT.parent / "shared" / "data"


def read(path, *flags):
    train.add_flags(parser := argparse.ArgumentParser())
    options = reading_options(parser.parse_args([str(path), *flags]))
    return read_data(path, ReadSettings(**{"missing": "impute"} | options))


def following_advice(path):
    """The data, and the flags that the refusals on the way named first."""
    flags = []
    for _ in range(3):
        try:
            return read(path, *flags), flags
        except InputError as error:
            flags += shlex.split(re.search(r"--[a-z-]+=('[^']*'|\S*[^\s,])", str(error))[0])
    raise AssertionError(f"{flags} did not help")


@pytest.fixture
def saved(tmp_path):
    def saved(*lines, name="t.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        return tmp_path / name

    return saved


def subtotalled(name):
    for top in range(0, 30, 10):
        yield from ROWS[top : top + 10]
        yield ",".join([name, *map(str, VALUES[top : top + 10].sum(axis=0).round(2))])


NOT_DATA = {
    "codes": ([HEADER, "tcode,5,5,2", *ROWS], ["--drop-rows=2"]),
    "metadata": (["Series,x,y,z", "Scale:,1,1,1", "Source:,p,q,r", HEADER, *ROWS], []),
    "dashes for units": ([HEADER, ",-,kg,-", *ROWS], []),
    "one dash": ([HEADER, ",-,,", *ROWS], []),
    "column numbers": ([HEADER, ",(1),(2),(3)", *ROWS], []),
    "three headers": ([HEADER, "When,Why,How,Who", "k1,k2,k3,k4", *ROWS], ["--drop-rows=2-3"]),
    "a second table": ([HEADER, *ROWS, "", "Yearly", HEADER, *ROWS[:3]], ["--drop-rows=34-"]),
    "subtotals": ([HEADER, *subtotalled("Subtotal")], ["--drop-rows=12,23"]),
    "sums in Finnish": ([HEADER, *subtotalled("Yhteensä")], ["--drop-rows=12,23,34"]),
    "one total": ([HEADER, *ROWS[:9], "North total,95,1800,27", *ROWS[9:]], ["--drop-rows=11"]),
}


@pytest.mark.parametrize("kind", NOT_DATA)
def test_rows_that_are_no_data_are_left_out_or_asked_about(saved, kind):
    lines, advice = NOT_DATA[kind]
    data, flags = following_advice(saved(*lines))
    assert (data.columns, flags) == (list("abc"), advice)
    assert_array_equal(data.values, VALUES)


def test_a_doubtful_row_can_be_kept_and_a_model_scores_it(saved):
    path = saved(*NOT_DATA["codes"][0])
    for data in (read(path, "--drop-rows=none"), read_data(path, ReadSettings(wanted=list("abc")))):
        assert data.values[0].tolist() == [5, 5, 2] and "read as data" in " ".join(data.notes)


def test_a_short_header_above_an_empty_last_column_never_shifts_the_names(saved):
    path = saved(HEADER, *(f"{row}," for row in ROWS))
    with pytest.raises(InputError, match=r"\[1: day \| a .*--row-names=yes.*--row-names=no"):
        read(path)
    assert read(path, "--row-names=no").columns == ["a", "b", "c"]
    assert read(path, "--row-names=yes").columns == ["day", "a", "b"]
    rare = saved("a,b,c,d", *(f"{row}," for row in ROWS[1:]), f"{ROWS[0]},7")
    assert read(rare).columns == list("abcd")


@pytest.mark.parametrize("width", [3, 51, 400])
def test_nines_in_one_column_are_asked_about_at_any_width(tmp_path, width):
    x = np.random.default_rng(0).normal(size=(40, width)).round(2)
    x[::8, 1] = -999
    pd.DataFrame(x).add_prefix("x").to_csv(tmp_path / "t.csv", index=False)
    data, flags = following_advice(tmp_path / "t.csv")
    assert flags == ["--na-values=-999"]
    assert_array_equal(np.isnan(data.values), x == -999)


@pytest.mark.parametrize("mark", ["-200", "-999.25", "9999", "ND", "n.d.", "*"])
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_mark_for_missing_cells_is_asked_about(tmp_path, mark, name):
    missing = np.zeros(VALUES.shape, bool)
    missing[0] = missing[7, 1] = missing[20, 0] = True
    frame = pd.DataFrame(VALUES, pd.Index(DAYS, name="day"), list("abc")).astype(object)
    frame = frame.mask(missing, float(mark) if mark[-1].isdigit() else mark)
    (frame.to_csv if name == "t.csv" else frame.to_excel)(tmp_path / name)
    data, flags = following_advice(tmp_path / name)
    assert flags == [f"--na-values={mark}"]
    assert_array_equal(data.values, np.where(missing, np.nan, VALUES))


def test_a_far_off_value_may_be_real_and_zeros_and_white_pixels_are(tmp_path):
    x = VALUES.copy()
    x[3] = -200
    np.save(path := tmp_path / "t.npy", x)
    assert_array_equal(read(path, "--na-values=none").values, x)
    assert_array_equal(read(path, "--drop-rows=4").values, np.delete(x, 3, 0))
    pixels = np.random.default_rng(0).integers(0, 255, (30, 20))
    pixels[:, :2] %= 4
    pixels[3] = 255
    for values in (np.where(x < 0, 0, x), pixels):
        np.save(path, values)
        assert_array_equal(read(path).values, values)


def test_brackets_are_negative_and_flags_are_stripped_on_request(saved):
    path = saved("a,b", "(1.5),73.3 b", '"(1,200.25)",: c', "3,80", "(4),81.5 e", "5,79", "6,78")
    data, flags = following_advice(path)
    assert flags == ["--strip-marks=b,c,e"]
    assert_array_equal(
        data.values.T, [[-1.5, -1200.25, 3, -4, 5, 6], [73.3, np.nan, 80, 81.5, 79, 78]]
    )


@pytest.mark.parametrize("categorical", [[], ["--categorical=auto"]])
def test_each_column_gets_its_role(tmp_path, categorical):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Run": [*range(1, 31), *range(1, 31)],
            "customerId": rng.permutation(60) * 7,
            "tag": [f"N{i // 2}A" if i < 50 else f"M{i}" for i in range(60)],
            "day": DAYS * 2,
            "seen": [f"It had {i % 7} marks on it" if i < 10 else None for i in range(60)],
            "site": rng.choice(["North side of the bay", "South side of the bay"], 60),
            "copy number": rng.integers(0, 5, 60),
            "humid": rng.integers(20, 90, 60),
        }
    )
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    data = read(path, *categorical)
    roles = "counter,identifier,identifier,date,free text,category,measurement,measurement"
    assert [profile.role for profile in data.profiles] == roles.split(",")
    assert data.columns == ["site"] * len(categorical) + ["copy number", "humid"]
    assert [profile.missing for profile in data.profiles] == frame.isna().sum().tolist()
    assert data.profiles[-1].extent == f"{frame.humid.min()} to {frame.humid.max()}"
    assert read(path, "--use-columns=Run").columns[0] == "Run"


def test_units_differ_by_their_names_or_their_spreads():
    for load, differ in [(load_digits, False), (load_iris, False), (load_wine, True)]:
        data = load()
        assert in_different_units(data.feature_names, Rows.of(data.data)) == differ
    assert in_different_units(["a (mm)", "b (g)"], Rows.of(load_iris().data[:, :2]))


def test_categories_keep_their_spelling(saved):
    rows = ["1,+,250,", "2,-,250.0,", "4,+,V45,late", "3,NA,250,", "7,-,250.0,"]
    data = read(saved("x,sign,code,flag", *rows), "--categorical=sign,code,flag")
    labels = {"sign": ["+", "-"], "code": ["250", "250.0", "V45"], "flag": ["", "late"]}
    assert data.categories == labels
    assert_array_equal(
        data.values[:, 1:].T, [[0, 1, 0, np.nan, 1], [0, 1, 2, 0, 1], [0, 0, 1, 0, 0]]
    )


def test_arff_escapes_comments_and_tabs(saved):
    head = ["@relation r", "@attribute\t'it\\'s'\treal % mm", '@attribute d date "yyyy"']
    head += ["@attribute s string", "@data % rows"]
    rows = ["1,2020,'a\\'b, 5%' % first", '2\t2021\t"c\\td"', "% none", "3 , 2022 , 'e\\\\'"]
    data = read(saved(*head, *rows, name="t.arff"), "--label-column=s")
    assert (data.columns, data.values.tolist()) == (["it's"], [[1], [2], [3]])
    assert data.classes == ["a'b, 5%", "c\td", "e\\"]


@pytest.mark.parametrize("mark", ["#", "*", "p"])
def test_a_model_gets_each_row_that_has_no_measurement(saved, mark):
    rows = [f"{mark}x{row[10:]}" for row in ROWS]
    path = saved('"the\nday",a,b,c', ",,,", *rows, ",,,", f"{mark}y,,,", "", "Source: ours")
    options = ReadSettings(wanted=list("abc"), missing="impute", empty_rows=True)
    nothing = [np.nan] * 3
    assert_array_equal(read_data(path, options).values, [nothing, *VALUES, nothing, nothing])


def test_a_very_long_cell(saved):
    essay = "so, and\n" * 30_000 + "on"
    path = saved("a,b,c,text", f'1,2,3,"{essay}"', "4,5,6,x", "7,8,0," + "y" * 200_000)
    data = read_data(path, ReadSettings(keep_columns=["text"]))
    assert data.carried == {"text": [essay, "x", "y" * 200_000]} and data.values.shape == (3, 3)


def test_a_strict_workbook_and_a_formatted_cell_far_away(tmp_path):
    book = openpyxl.Workbook()
    for row in [list("abc"), *VALUES.tolist()]:
        book.active.append(row)
    book.active["XFD1000000"].font = openpyxl.styles.Font(bold=True)  # 16 billion cells, if padded
    book.save(tmp_path / "t.xlsx")
    usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    with (
        zipfile.ZipFile(tmp_path / "t.xlsx") as old,
        zipfile.ZipFile(tmp_path / "s.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", old.read(name)))
    for name in ("t.xlsx", "s.xlsx"):
        assert_array_equal(read(tmp_path / name).values, VALUES)


PIECES = [*',,,;\t |\n\n\n""\'#%:-.()é\r\0', "1", "2.5", "3,4", "1e400", "NA", "a", "Total", "id"]
PIECES += ["2020-01-01", "\n1,2,3", "\n4,5,6", "a,b,c\n", "sep=", "@data\n", "@attribute a real\n"]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=40).map("".join),
    st.sampled_from(["t.csv", "t.csv", "t.arff"]),
    st.fixed_dictionaries(
        {},
        optional={
            "categorical": st.just("auto"),
            "transpose": st.just(True),
            "header": st.sampled_from(["yes", "no"]),
            "drop_rows": st.sampled_from(["2", "3-"]),
            "na_values": st.just(["a", "1"]),
            "strip_marks": st.just(["%", "("]),
            "empty_rows": st.just(True),
        },
    ),
)
def test_any_text_ends_in_a_table_or_in_our_own_error(tmp_path_factory, text, name, options):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(text.encode())
    try:
        data = read_data(path, ReadSettings(missing="impute", **options))
    except InputError:
        return
    assert data.values.shape[1] == len(data.columns) and not np.isinf(data.values).any()


@pytest.mark.skipif(not SHARED.is_dir(), reason="the sample files are not here")
@pytest.mark.parametrize(
    ("name", "shape", "missing"),
    [
        ("penguins_raw.csv", (344, 6), 35),
        ("breast-cancer-wisconsin.data", (699, 10), 16),
        ("cases/code_row.csv", (48, 4), 0),
        ("cases/common_sentinel.csv", (120, 3), 30),
        ("cases/gap_mark.csv", (45, 4), 12),
        ("cases/flagged_values.tsv", (42, 4), 5),
        ("cases/metadata_rows.csv", (45, 3), 0),
        ("cases/survey_three_headers.csv", (45, 4), 0),
        ("cases/stacked_tables.csv", (48, 3), 0),
        ("cases/accounting_negatives.csv", (44, 3), 0),
        ("cases/dash_units.csv", (60, 3), 0),
    ],
)
def test_sample_files_get_their_reading(name, shape, missing):
    values = following_advice(SHARED / name)[0].values
    assert (values.shape, np.isnan(values).sum()) == (shape, missing)
