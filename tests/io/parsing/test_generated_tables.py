"""Tables are written in the forms that people save, and must come back exactly."""

import csv
import io
from unittest import mock

import openpyxl
from hypothesis import given, settings
from hypothesis import strategies as st

from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.parsing.lines import TextSizes
from tfnpca._io.settings import ReadSettings

NAMES = ["größe", "Preis €", "µm", "weight, dry", "°C"]
LABELS = ["café", "a b", "x;y", 'say "hi"', "two\nlines", "007x", "none"]
NUMBERS = st.integers(-(10**8), 10**8).map(lambda n: n / 1000) | st.integers(-2000, 2000)


@st.composite
def tables(draw):
    """The rows of a sheet, and the names, values and labels that they stand for."""
    names = draw(st.permutations(NAMES))[: draw(st.integers(2, 5))]
    row = st.lists(NUMBERS, min_size=len(names), max_size=len(names))
    values = draw(st.lists(row, min_size=4, max_size=9, unique_by=tuple))
    labels = [draw(st.sampled_from(LABELS)) for _ in values]
    rows = [[label, *row] for label, row in zip(labels, values, strict=True)]
    if draw(st.booleans()):
        rows.append(["Total", *map(sum, zip(*values, strict=True))])
    for _ in range(draw(st.integers(0, 2))):
        rows.insert(draw(st.integers(0, len(rows))), draw(st.sampled_from([[], [""] * 3])))
    title = draw(st.sampled_from([[], [["Messung März"]], [["Survey", "", ""], []], [["# note"]]]))
    footer = draw(st.sampled_from([[], [["Source: own survey"]], [[], ["Made by hand"]]]))
    return [*title, ["kind", *names], *rows, *footer], (names, values, labels)


def contents(data):
    return data.columns, data.values.tolist(), [data.classes[i] for i in data.labels]


@settings(max_examples=150)
@given(
    table=tables(),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(["point", "comma"]),
    grouped=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_text_comes_back_or_asks_for_the_decimal_mark(
    tmp_path_factory, table, separator, decimal, grouped, encoding, end, quoting
):
    def spelled(cell):
        if isinstance(cell, str):
            return cell
        number = f"{cell:,}" if grouped else str(cell)
        return number.translate(str.maketrans(".,", ",.")) if decimal == "comma" else number

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows(map(spelled, row) for row in table[0])
    path = tmp_path_factory.getbasetemp() / ("t.tsv" if separator == "\t" else "t.csv")
    path.write_text(text.getvalue(), encoding, newline=end)
    try:
        data = read_data(path, ReadSettings("kind"))
        message = "" if contents(data) == table[1] else " ".join(data.notes) or "misread"
    except InputError as error:
        message = str(error)
    assert not message or "--decimal" in message
    assert contents(read_data(path, ReadSettings("kind", decimal=decimal))) == table[1]


@given(tables(), st.integers(0, 2))
def test_a_workbook_comes_back(tmp_path_factory, table, margin):
    book = openpyxl.Workbook()
    for row in table[0]:
        book.active.append([None] * margin + row)
    book.save(path := tmp_path_factory.getbasetemp() / "t.xlsx")
    assert contents(read_data(path, ReadSettings("kind"))) == table[1]


@given(st.lists(st.sampled_from(LABELS), min_size=5, max_size=20), st.integers(1, 60))
def test_it_does_not_matter_where_a_block_ends(tmp_path_factory, labels, size):
    text = io.StringIO()
    rows = [[i + 0.5, "" if i == 3 else i * i, label] for i, label in enumerate(labels)]
    csv.writer(text).writerows([["a", "b", "kind"], *rows])
    (path := tmp_path_factory.getbasetemp() / "t.csv").write_text(
        text.getvalue(), "utf-8", newline=""
    )
    with mock.patch("tfnpca._io.parsing.lines.SIZES", TextSizes(block=size)):
        data = read_data(path, ReadSettings("kind", missing="drop"))
    lines = [2 + i + "".join(labels[:i]).count("\n") for i in range(len(rows))]
    del rows[3], lines[3]
    assert contents(data) == (["a", "b"], [row[:2] for row in rows], [row[2] for row in rows])
    assert data.row_numbers.tolist() == lines
