"""A file as people save it gives the same values as a clean one, or a message that says why not."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.parsing import layout
from tfnpca._io.parsing.lines import TextSizes
from tfnpca._io.settings import ReadSettings

CLEAN = "größe,weight,kind\n1.5,-2,a\n1200.25,4,b\n3,6e-3,a\n"
VALUES = [[1.5, -2], [1200.25, 4], [3, 0.006]]
SHARED = ROOT.parent / "shared" / "data"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, ReadSettings(**options))

    return read


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned spaces": "  " + CLEAN.replace(",", "    "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "grouped thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "unicode minus": CLEAN.replace("-2", "\u22122"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows export": ("Maße März;;\n" + CLEAN.replace(",", ";").replace(".", ",")).encode(
        "cp1252"
    ),
    "dos": CLEAN + "\x1a",
    "full-width digits": CLEAN.replace(",4,", ",\uff14,"),
    "quotes after spaces": CLEAN.replace(",a", ', "a"'),
    "comments below": CLEAN.replace("\n3,", "\n# one, 2, three, 4, five\n3,") + "# end\n",
    "footnotes": CLEAN + "\nMeasured in spring\nSource: own survey, 2020\n",
    "grouped header": "body,body,other\n" + CLEAN,
    "repeated units": CLEAN.replace("\n", "\ncm,cm,\n", 1),
    "index with repeats": ",größe,weight,kind\n0,1.5,-2,a\n1,1200.25,4,b\n0,3,6e-3,a\n",
    "row names": '"größe" "weight" "kind"\n"1" 1.5 -2 "a"\n"2" 1200.25 4 "b"\n"3" 3 6e-3 "a"\n',
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Weights, spring\n\nSecond line\n" + CLEAN,
    "padded title": "Survey 2020,,\n,,\n" + CLEAN,
    "units": CLEAN.replace("\n", "\n(cm),(kg),\n", 1),
    "comment": "# made by a script\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": ",größe,weight,kind\n0,1.5,-2,a\n1,1200.25,4,b\n2,3,6e-3,a\n",
    "totals": "kind,größe,weight\na,1.5,-2\nb,1200.25,4\na,3,6e-3\nTotal,1204.75,2.006\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(read, form):
    data = read(FORMS[form], label_column="kind")
    assert data.values.tolist() == VALUES
    assert (data.columns, data.labels.tolist(), data.classes) == (
        ["größe", "weight"],
        [0, 1, 0],
        ["a", "b"],
    )


@given(
    st.lists(st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3), min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_any_floats_come_back_exactly(tmp_path_factory, rows, marks):
    path = tmp_path_factory.mktemp("table") / "t.txt"
    pd.DataFrame([*rows, [0.5] * 3], columns=list("abc")).to_csv(
        path, sep=marks[0], decimal=marks[1], index=False
    )
    assert read_data(path, ReadSettings()).values.tolist()[:-1] == rows


@pytest.mark.parametrize(
    "text",
    [
        'id,v,w\n"a\nb",5,"c,d,e"\nf,6,g\n',
        "id,v\na|1,5\nb|2,6\n",
        "id,v\nitem 123,5\nitem 45,6\n",
        "id;v\n1,a;5\n2,b;6\n",
    ],
)
def test_a_separator_inside_text_splits_nothing(read, text):
    assert read(text).values.tolist() == [[5], [6]]


def test_what_is_left_out_is_named(read):
    assert read(CLEAN).notes == [
        "Left out as text: kind (such as 'a'). For categories, use --categorical."
    ]
    data = read(CLEAN.partition("\n")[2], label_column="-1", drop_columns=["1"])
    assert (data.values.tolist(), data.columns) == ([[-2], [4], [0.006]], ["column_2"])
    assert "no header" in data.notes[0]


@pytest.mark.parametrize("cell", ["NA", "?", "", "n/a", "NaN"])
def test_missing_cells(read, cell):
    text = f"a,b,kind\n1,2,x\n\n3,{cell},y\n5,8,z\n"
    with pytest.raises(InputError, match=r"Row 4, column b.*--missing"):
        read(text)
    assert read(text, missing="mean").values.tolist() == [[1, 2], [3, 5], [5, 8]]
    data = read(text, missing="drop", label_column="kind")
    assert (data.values.tolist(), data.classes) == ([[1, 2], [5, 8]], ["x", "z"])
    assert data.notes == ["Dropped 1 rows with missing cells: 4."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,234",1\n"2,345",2\n', "Row 2: '1,234' could hold a decimal mark"),
        ("a;b\n1.234;1\n2.345;2\n", "--decimal"),
        ("a;b\n1.5;2,5\n3.5;4,5\n", "mixes decimal marks"),
        ("Title\nx\n1,5\n2,5\n3,5\n4,5\n# end\n", "two columns, or one"),
        ("a,b\n7,1,0\n3,2,1\n5,2,0\n", "Row 2 has 3 cells"),
        ("x\n1,5\n2,5\n", "two columns, or one"),
        ("a,b\n1,2\n3,oops\n5,6\n", "Row 3, column b: 'oops' is not a number"),
        ("a,b\n1,2\n3,1_0\n5,6\n", "'1_0' is not a number"),
        ("a,b\n1,2\n3,inf\n", "Row 3, column b: 'inf' is not finite"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 cells"),
        ("id,400,410\n1,2,3\n4,5,6\n", "--header"),
        ("a\tb\n722\t1\n1.030\t2\n", "Row 3: '1.030' could hold"),
        ("a,b,c\nerr,fail,bad\n1,2,3\n4,5,6\n7,8,9\n", "Rows 1 and 2 could each.*--skip-rows=1"),
        ("a,b,c\nerr,err,3.5\n1,2,3\n4,5,6\n7,8,9\n", "Rows 1 and 2 could each"),
        ("a,b\n1,2\n3,#DIV/0!\n5,6\n7,8\n", "Row 3, column b: '#DIV/0!'"),
        ("a,b\n1,2\n#DIV/0!,#DIV/0!\n5,6\n7,8\n", "Row 3, column a: '#DIV/0!'"),
        ('a,b\n1,2\n5,6\n"3,4\n7,8\n', "Row 4 opens a quote"),
        (b"\x1f\x8b cut short", "cannot be unpacked"),
        ("a,a\n1,2\n3,4\n", "Several columns are named 'a'"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z\n', "Row 2 opens a quote"),
        ("a,b\nx,y\nz,w\n", "No column holds numbers"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"PAR1 cut short", "damaged, cut short"),
        (b"PK\x03\x04 cut short", "not a whole xlsx"),
        ("1," * 300_000, "limit is 250,000"),
        pytest.param(",".join(["1"] * 250_001), "limit is 250,000", marks=pytest.mark.slow),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_wrong_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_flags_settle_what_is_ambiguous(read):
    assert read("a;b\n1.234;1\n", decimal="comma").values.tolist() == [[1234, 1]]
    assert read("a;b\n1.234;1\n", decimal="point").values.tolist() == [[1.234, 1]]
    assert read("x\n1,5\n2,5\n", decimal="comma").values.tolist() == [[1.5], [2.5]]
    assert read("nm,400,410\n1,2,3\n", header="yes").columns == ["nm", "400", "410"]
    assert read("a\tb\n722\t1\n1.030\t2\n", decimal="comma").values.tolist() == [
        [722, 1],
        [1030, 2],
    ]
    two = "a,b\nx,y\n1,2\n3,4\n5,6\n"
    assert read(two, skip_rows=1).columns == read(two, wanted=["x", "y"]).columns == ["x", "y"]
    with pytest.raises(InputError, match="Row 2, column a: 'x' is not a number"):
        read(two, header="yes")
    assert read("a:b\n1:2\n", separator=":").values.tolist() == [[1, 2]]
    assert read("вес,b\n1,2\n".encode("cp1251"), encoding="cp1251").columns == ["вес", "b"]
    assert read(CLEAN.encode("utf-8-sig"), encoding="utf-8").columns == ["größe", "weight"]
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


BODY = [[5.25, 4.74, 6.28], [3.93, 5.72, 7.61], [3.59, 2.47, 3.75], [0.35, 4.56, 2.51], [9, 1, 2.5]]
NAMED = [f"p{i}," + ",".join(map(str, row)) for i, row in enumerate(BODY)]


@pytest.mark.parametrize("names", ["900,910,920", "400.5,402.1,403.9", "2021,2020,2019", "1,2,3"])
def test_a_header_of_numbers_is_asked_about(read, names):
    text = "\n".join([f"sample,{names}", *NAMED])
    with pytest.raises(InputError, match=r"Row 1 .*--header=yes"):
        read(text)
    data = read(text, header="yes")
    assert (data.columns, data.values.tolist()) == (names.split(","), BODY)
    assert len(read(text, header="no").values) == 6


def test_a_title_of_two_words_does_not_make_spaces_the_separator(read):
    assert read("Spring weights\na\tb\n1\t2\n3\t4\n").columns == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "proper"), [("1,25\n2,5\n", [[1.25], [2.5]]), ("a\tb\n1.030\t2\n", [[1030, 2]])]
)
def test_a_likely_reading_names_the_flag_for_the_other(read, text, proper):
    assert "--decimal=comma" in read(text).notes[0]
    assert read(text, decimal="comma").values.tolist() == proper


def test_names_that_a_program_wrote(read):
    assert read(pd.DataFrame(BODY).to_csv()).values.tolist() == BODY
    data = read("one,one,two\nx,y,x\n" + pd.DataFrame(BODY).to_csv(header=False, index=False))
    assert (data.columns, data.values.tolist()) == (["one x", "one y", "two x"], BODY)


@pytest.mark.parametrize("top", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        ["Total (n=5),1,2,"],
        ["Average,4.42,3.7,4.53"],
        ["mean,4.42,3.7,4.53", "std,3,2,2", "max,9,5.72,7.61"],
        ["Yhteensä,22.12,18.49,22.65"],
        [",22.12,18.49,22.65"],
        ["Keskiarvo,4.42,3.7,4.53"],
    ],
    ids=lambda rows: rows[0],
)
def test_a_summary_is_left_out_and_named(read, rows, top):
    data = read("\n".join(["place,a,b,c", *(rows + NAMED if top else NAMED + rows)]))
    assert data.values.tolist() == BODY
    assert f"Left out as a summary: row {2 if top else 7}" in data.notes[0]


@pytest.mark.parametrize(
    "names", ["a b c d Max", "poor average good poor average", "#1 #2 #3 #4 #5"]
)
def test_data_that_resembles_a_summary_or_a_comment_stays(read, names):
    assert read(pd.DataFrame(BODY, names.split(), list("abc")).to_csv()).values.tolist() == BODY


def test_a_named_row_with_no_numbers_is_missing_and_no_footnote(read):
    with pytest.raises(InputError, match="Row 7, column a: the cell is missing"):
        read("\n".join(["place,a,b,c", *NAMED, "p5,,,"]))


def test_a_row_of_na_is_missing_and_not_blank(read):
    assert read("a,b\n1,2\nNA,NA\n,\n3,6\n", missing="mean").values.tolist() == [
        [1, 2],
        [2, 4],
        [3, 6],
    ]


def test_a_key_that_is_both_a_name_and_a_number_says_how_to_get_the_other(read):
    text = "a,1,b,c\n7,8,9,0\n"
    data = read(text, label_column="1", header="yes")
    assert data.classes == ["8"] and "named 'a', pass -4" in data.notes[0]
    assert read(text, label_column="-4", header="yes").classes == ["7"]


def test_what_first_appears_far_down_is_not_misread(read, monkeypatch):
    monkeypatch.setattr("tfnpca._io.parsing.lines.SIZES", TextSizes(block=2**14))
    monkeypatch.setattr(layout, "SAMPLE_SIZES", layout.SampleSizes(decimal_characters=2**14))
    start = "a;kind\n" + "1;x\n" * 40_000
    assert read(f"{start}2;é€\n".encode("cp1252"), label_column="kind").classes == ["x", "é€"]
    with pytest.raises(InputError, match=r"Row 40002, column a: '1,234'.*--decimal"):
        read(f"{start}1,234;x\n")


def test_a_decimal_mark_is_found_below_many_whole_numbers(read):
    assert read("a;b\n" + "1;2\n" * 90_000 + "1,5;5\n").values[-1].tolist() == [1.5, 5]


@pytest.mark.parametrize("mark", ", ")
def test_among_commas_or_spaces_a_point_is_decimal(read, mark):
    text = "a,b\n722,1\n1.125,2\n".replace(",", mark)
    assert read(text).values.tolist() == [[722, 1], [1.125, 2]]


@pytest.mark.parametrize(("start", "end"), [("utf-8", b"\xe9"), ("cp1252", b"\x81")])
def test_a_file_that_changes_its_encoding_needs_the_flag(read, monkeypatch, start, end):
    monkeypatch.setattr("tfnpca._io.parsing.lines.SIZES", TextSizes(encoding_sample=2**16))
    joined = ("a,b,t\n1,2,café\n" + "1,2,x\n" * 30_000).encode(start) + b"3,4," + end
    with pytest.raises(InputError, match="--encoding"):
        read(joined)
    assert read(joined, encoding="latin-1").values[-1].tolist() == [3, 4]


@pytest.mark.parametrize("name", ["#31", "lot: 31", "*p"])
def test_a_short_row_of_numbers_is_no_remark(read, name):
    text = "\n".join(["id,a,b,c,note", *(f"{row},x" for row in NAMED), f"{name},7,8,9"])
    assert read(text + "\nSource: survey, 2020").values.tolist() == [*BODY, [7, 8, 9]]


def test_a_class_named_total_stays_at_the_top(read):
    text = pd.DataFrame(BODY, ["total", "free"] * 2 + ["free"], list("abc")).to_csv()
    assert read(text).values.tolist() == BODY


@pytest.mark.parametrize(
    ("top", "names", "header"),
    [
        ("p,Length,Width,Height\nid,a,b,c", "a b c", "yes"),
        ("id,of,the,file\n,m,g,s", "m g s", None),
        ("id,one,,two\nid,x,y,x", "one column_3 two", None),
        ("id,900,910,920", "900 910 920", None),
    ],
)
def test_a_models_names_settle_which_row_is_the_header(read, top, names, header):
    data = read("\n".join([top, *NAMED]), wanted=names.split(), header=header)
    assert data.values.tolist() == BODY


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public sample files are not here")
@pytest.mark.parametrize(
    ("name", "settings", "shape", "pandas"),
    [
        (
            "winequality-red.csv",
            ReadSettings("quality"),
            (1599, 11),
            {"sep": ";", "usecols": range(11)},
        ),
        (
            "penguins.csv",
            ReadSettings("species", ["year"], "drop"),
            (342, 4),
            {"usecols": range(2, 6)},
        ),
        ("ionosphere.csv", ReadSettings("35"), (351, 34), {"header": None, "usecols": range(34)}),
        ("sonar.csv", ReadSettings(), (208, 60), {"header": None, "usecols": range(60)}),
        (
            "breast-cancer-wisconsin.data",
            ReadSettings("-1", ["1"], "drop"),
            (683, 9),
            {"header": None, "usecols": range(1, 10), "na_values": "?"},
        ),
    ],
)
def test_public_tables_read_as_pandas_reads_them_when_told_how(name, settings, shape, pandas):
    values = read_data(SHARED / name, settings).values
    assert values.shape == shape
    np.testing.assert_allclose(values, pd.read_csv(SHARED / name, **pandas).dropna())


@pytest.mark.parametrize("header", ["name,2020,2021", "id;x;400", "a,b,c"])
def test_a_header_with_no_rows_below_it_is_refused(read, header):
    with pytest.raises(InputError, match="no rows below"):
        read(f"{header}\n")


def test_a_lone_header_is_not_split_at_the_spaces_in_its_names(read):
    for options in ({}, {"wanted": ["Delta 15 N", "Delta 13 C"]}):
        with pytest.raises(InputError, match="no rows below its header"):
            read("Sample name,Delta 15 N,Delta 13 C\n", **options)
    assert read("1,5 2,25\n").values.tolist() == [[1.5, 2.25]]


def test_a_model_takes_a_lone_row_for_data_unless_it_has_the_models_names(read):
    options = {"wanted": ["2020", "2021"], "drop_columns": ["1"]}
    assert read("p,5,7\n", **options).values.tolist() == [[5, 7]]
    with pytest.raises(InputError, match="no rows below its header"):
        read("name,2020,2021\n", **options)
    assert read("p,5,7\n", header="no").values.tolist() == [[5, 7]]


def test_a_first_accent_far_down_tells_the_encoding(read, monkeypatch):
    monkeypatch.setattr("tfnpca._io.parsing.lines.SIZES", TextSizes(encoding_sample=100))
    text = "a,kind\n" + "1,x\n" * 50 + "2,é\n"
    assert read(text, label_column="kind").classes == ["x", "é"]
    assert read(text.encode("cp1252"), label_column="kind").classes == ["x", "é"]
