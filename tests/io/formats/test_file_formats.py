"""Archives, ARFF, workbooks, Parquet, NumPy's files and images."""

import argparse
import gzip
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import blobs
from PIL import Image, ImageOps

from tfnpca._cli.flags.reading import add_reading_flags, reading_options
from tfnpca._core.errors import InputError
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings
from tfnpca._io.sources import open_file, open_source

FRAME = pd.DataFrame({"a": [6.096, 3.158, 1.328], "b": [0.0, 1, 2]})
VALUES = FRAME.values.tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path := path / "t.xlsx")
    return path


def test_an_archive_reads_as_what_it_holds(tmp_path):
    text = FRAME.to_csv(index=False)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("folder/t.csv", text)
        archive.writestr("__MACOSX/folder/._t.csv", "resource fork")
    for name in ("t.csv.gz", "t.zip"):
        assert read_data(tmp_path / name, ReadSettings()).values.tolist() == VALUES
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("folder/u.csv", text)
    with pytest.raises(InputError, match=r"t\.csv, .*u\.csv.*Name one file"):
        read_data(tmp_path / "t.zip", ReadSettings())


def test_arff_reads_only_declared_numbers_as_numbers(tmp_path):
    head = (
        "% made up\n@RELATION r\n@attribute 'dry weight' REAL\n@attribute name string\n"
        "@attribute b numeric\n@attribute class {0,1}\n\n@DATA\n"
    )
    (path := tmp_path / "t.arff").write_text(
        head + "1.5,'x, é',2,0\n% a, b\n?,y,3,1\n4,z,5,1\n", "utf-8"
    )
    data = read_data(path, ReadSettings("name", missing="drop"))
    assert (data.columns, data.values.tolist()) == (["dry weight", "b"], [[1.5, 2], [4, 5]])
    assert (data.classes, data.row_numbers.tolist()) == (["x, é", "z"], [9, 12])
    assert "Left out as text: class (such as '0'). For categories, use --categorical." in data.notes
    path.write_text(head + "{0 1.5, 2 3}\n")
    with pytest.raises(InputError, match="dense rows"):
        read_data(path, ReadSettings())


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_typed_number_is_never_parsed(tmp_path, decimal):
    path = workbook(tmp_path, data=[["a", "b"], [6.096, "0,5"], [3.158, 1.125], [1.328, "2,5"]])
    expected = [[6.096, 0.5], [3.158, 1.125], [1.328, 2.5]]
    assert read_data(path, ReadSettings(decimal=decimal)).values.tolist() == expected


def test_a_cover_sheet_is_asked_about(tmp_path):
    table = [list(FRAME), *VALUES]
    path = workbook(tmp_path, About=[["Year", 2021], ["Version", 2]], Data=table)
    for sheet in (None, "data"):
        with pytest.raises(InputError, match="--sheet from: About, Data"):
            read_data(path, ReadSettings(sheet=sheet))
    assert read_data(path, ReadSettings(sheet="Data")).values.tolist() == VALUES
    data = read_data(workbook(tmp_path, first=table, second=table + VALUES * 9), ReadSettings())
    assert data.values.tolist() == VALUES and "not second" in data.notes[0]


def test_a_sheet_with_a_models_columns_is_no_cover(tmp_path):
    path = workbook(tmp_path, new=[list(FRAME), VALUES[0]], old=[list(FRAME), *VALUES])
    assert read_data(path, ReadSettings(wanted=["a", "b"])).values.tolist() == VALUES[:1]


def test_kept_times_and_booleans_are_spelled_as_in_the_first_release(tmp_path):
    FRAME.assign(t=np.datetime64("2020-01-02", "ns")).to_parquet(tmp_path / "t.parquet")
    data = read_data(tmp_path / "t.parquet", ReadSettings(keep_columns=["t"]))
    assert data.carried == {"t": ["2020-01-02 00:00:00"] * 3}
    np.save(tmp_path / "t.npy", np.eye(2, dtype=bool))
    data = read_data(tmp_path / "t.npy", ReadSettings(keep_columns=["1"]))
    assert data.carried == {"column_1": ["1", "0"]}


def test_a_formula_with_no_stored_value_is_not_an_empty_cell(tmp_path):
    path = workbook(tmp_path, data=[["a", "b"], [1, 2], [3, "=A3*2"], [5, 6]])
    with pytest.raises(InputError, match="Row 3, column b: 'a formula with no stored value'"):
        read_data(path, ReadSettings(missing="mean"))
    assert read_data(path, ReadSettings(drop_columns=["b"])).values.tolist() == [[1], [3], [5]]


def test_a_partitioned_folder_is_one_table(tmp_path):
    times = pd.to_datetime([1_700_000_000_123_456_789] * 3)
    FRAME.assign(t=times, site=["a/b", "a/b", "c"]).to_parquet(tmp_path, partition_cols=["site"])
    (tmp_path / "_SUCCESS").touch()
    data = read_data(tmp_path, ReadSettings("site"))
    assert (data.values.tolist(), data.labels.tolist()) == (VALUES, [0, 0, 1])
    assert data.classes == ["a/b", "c"] and "20.123456789" in data.notes[1]
    FRAME.to_parquet(tmp_path / "z.parquet")
    with pytest.raises(InputError, match="differ in their columns"):
        read_data(tmp_path, ReadSettings())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotation_tag_turns_an_uncompressed_tiff(tmp_path, orientation):
    image = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / "a.tif", exif=image.getexif())
    upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_data(tmp_path, ReadSettings()).values[0, ..., 0], upright)


def deep_colour_png():
    def part(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    parts = header, b"IDAT" + zlib.compress(b"\0" + b"\x80\x80" * 3), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(part, parts))


def test_bits_and_pages_that_are_lost_are_named(tmp_path):
    (tmp_path / "deep.png").write_bytes(deep_colour_png())
    (tmp_path / "deep.ppm").write_bytes(b"P6 1 1 65535 " + b"\x80\x80" * 3)
    (tmp_path / "shallow.ppm").write_bytes(b"P3 1 1 255 128 128 128")
    page = Image.new("RGB", (1, 1), (128,) * 3)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    data = read_data(tmp_path, ReadSettings())
    assert data.values.ravel().tolist() == [128] * 12
    assert data.notes == [
        "Cut from 16 bits to 8 (an .npy file keeps them): deep.png, deep.ppm.",
        "Left out all but the first page or frame of: stack.tif.",
    ]


def test_an_image_with_nan_is_refused(tmp_path):
    Image.fromarray(np.array([[1, np.nan]], np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif holds NaN"):
        read_data(tmp_path, ReadSettings())


def test_flags_reach_the_reader_and_its_source_finds_the_rows_again(tmp_path):
    (path := tmp_path / "t.txt").write_text("x\ty\nдлин" + "\tb\n1\t2\n3\t4\n", "cp1251")
    add_reading_flags(parser := argparse.ArgumentParser())
    args = parser.parse_args(["--separator=tab", "--encoding=cp1251", "--skip-rows=1"])
    source = open_file(path, ReadSettings(**reading_options(args))).source
    assert open_source(source, path, None).data.columns == ["длин", "b"]
    for flag in ("--separator=;;", "--encoding=hex", "--skip-rows=-1"):
        with pytest.raises(SystemExit):
            parser.parse_args([flag])


def test_parquet_and_xlsx(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["a", "b"], index=[9, 4, 7]).assign(
        kind=list("xyx"), flag=True
    )
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=2)
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("numbers")
    for row in (["A title"], [], list(frame), *frame.values.tolist()):
        page.append(row)
    book.save(tmp_path / "t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        data = read_data(tmp_path / name, ReadSettings("kind"))
        assert (data.values.tolist(), data.columns, data.labels.tolist()) == (
            VALUES,
            ["a", "b"],
            [0, 1, 0],
        )
        assert "flag" in " ".join(data.notes)


def test_numpy_files(tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    assert (
        read_data(tmp_path / "t.npy", ReadSettings()).values.filename == tmp_path / "t.npy"
    )  # mapped
    assert read_data(tmp_path / "t.npy", ReadSettings("2")).classes == ["0", "1", "2"]
    np.savez(tmp_path / "t.npz", x=blobs(3)[..., 0], y=[5, 7, 5])
    data = read_data(tmp_path / "t.npz", ReadSettings("y"))
    assert (data.values.shape, data.labels.tolist()) == ((3, 8, 8, 1), [0, 1, 0])
    for array, message in [
        (np.array([{}]), "Python objects"),
        (np.ones((2, 2), complex), "real numbers"),
        (np.array([[1, 2], [3, np.nan]]), "Row 2, column column_2"),
        (np.full((2, 3, 3), np.inf), "Image 1"),
    ]:
        np.save(tmp_path / "bad.npy", array)
        with pytest.raises(InputError, match=message):
            read_data(tmp_path / "bad.npy", ReadSettings())


def test_a_folder_of_images(tmp_path):
    images = blobs(3, channels=3)
    for name, image in zip(["cat/2.png", "cat/10.PNG", "dog/1.bmp"], images, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "notes.txt").touch()
    data = read_data(tmp_path, ReadSettings())
    np.testing.assert_array_equal(data.values, images)
    assert (data.labels.tolist(), data.notes) == ([0, 0, 1], ["Left out as not images: notes.txt."])
    Image.new("L", (9, 8)).save(tmp_path / "dog/2.png")
    with pytest.raises(InputError, match=r"dog/2\.png is 9×8 pixels"):
        read_data(tmp_path, ReadSettings())
    (tmp_path / "dog/2.png").write_bytes(b"no image")
    with pytest.raises(InputError, match=r"dog/2\.png cannot be read"):
        read_data(tmp_path, ReadSettings())


def test_linked_class_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("set/cat", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (2, 2)).save(tmp_path / name / "1.png")
    (tmp_path / "set/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/cat/up").symlink_to(tmp_path / "set")
    data = read_data(tmp_path / "set", ReadSettings())
    assert (data.classes, len(data.values)) == (["cat", "dog"], 2)
