"""A file or a DataFrame goes in as it comes, and comes back whole."""

import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import curved
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from sklearn.model_selection import cross_val_score

from tfnpca import DataWarning, NeuralPCA, PCAAutoencoder, load
from tfnpca.__main__ import main
from tfnpca._cli.jobs.model_reading import defaults_of
from tfnpca._saving.legacy.reading import open_as_released

pytestmark = pytest.mark.filterwarnings("ignore::tfnpca.DataWarning")
OPTIONS = {"categorical": "auto", "missing": "impute", "max_steps": 0, "random_state": 0}
SIGNS = ["+", "-"]
CODES = ["250", "250.0", "V45"]
GRADES = ["low", "high"]
TYPES = {
    "id": pa.string(),
    "day": pa.date32(),
    "x": pa.float64(),
    "single": pa.float32(),
    "big": pa.int64(),
    "small": pa.uint8(),
    "price": pa.decimal128(9, 2),
    "ok": pa.bool_(),
    "sign": pa.string(),
    "code": pa.string(),
    "grade": pa.dictionary(pa.int8(), pa.string()),
    "flag": pa.string(),
    "comment": pa.string(),
}
PASSED_THROUGH = ["id", "day", "flag", "comment"]
CELLS = {
    "id": st.integers(1000, 1009).map("#{}".format),
    "day": st.dates(datetime.date(1990, 1, 1), datetime.date(2030, 1, 1)),
    "x": st.floats(-9, 9) | st.just(0.1 + 0.2),
    "single": st.floats(-8, 8, width=32),
    "big": st.integers(2**53, 2**53 + 10**6),
    "small": st.integers(0, 255),
    "price": st.decimals(0, 99, places=2),
    "ok": st.booleans(),
    "sign": st.sampled_from(SIGNS),
    "code": st.sampled_from(CODES),
    "grade": st.sampled_from(GRADES),
    "flag": st.just("late"),
    "comment": st.sampled_from(['It said "no", twice', " two\nlines ", "é\x1b_x0041_", "-"]),
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | cell for name, cell in CELLS.items()})
    | st.fixed_dictionaries({"id": st.none() | CELLS["id"]}),
    min_size=1,
    max_size=6,
)
LIBRARIES = {
    "pyarrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint8(): pd.UInt8Dtype()}.get
    ),
    "pandas on arrow": lambda table: table.to_pandas(
        types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
    ),
}


def as_arrow(rows):
    table = pa.Table.from_pylist(rows, pa.schema(TYPES))
    codes = pa.array([row.get("grade") and GRADES.index(row["grade"]) for row in rows], pa.int8())
    return table.set_column(10, "grade", pa.DictionaryArray.from_arrays(codes, GRADES))


def ordinary_rows(count):
    rng = np.random.default_rng(0)
    return [
        {
            "id": f"#{i}",
            "day": datetime.date(2020, 1, 1) + datetime.timedelta(i),
            "x": x,
            "single": float(np.float32(y)),
            "big": 2**53 + int(rng.integers(10**6)),
            "small": int(rng.integers(256)),
            "price": Decimal(int(rng.integers(9900))) / 100,
            "ok": bool(z > 0),
            "sign": SIGNS[int(x < 0)],
            "code": CODES[i % 3],
            "grade": GRADES[int(y > 1)],
            "flag": None if i % 5 else "late",
            "comment": None if i % 9 else f"Seen again on day {i}",
        }
        for i, (x, y, z) in enumerate(curved(count).tolist())
    ]


def cells_of(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.astype(object).where(frame.notna(), None).to_dict("records")
    return frame.to_pylist() if isinstance(frame, pa.Table) else frame.to_dicts()


def types_of(frame):
    return list(frame.schema.types if isinstance(frame, pa.Table) else frame.dtypes)


def assert_only_missing_values_changed(before, after):
    for old, new in zip(before, after, strict=True):
        assert list(new) == list(TYPES)
        for name in TYPES:
            if old.get(name) is not None or name in PASSED_THROUGH:
                assert new[name] == old.get(name), name
            else:
                assert new[name] is not None, name


@pytest.fixture(scope="module")
def models():
    table = as_arrow(ordinary_rows(120))
    return {name: NeuralPCA(2, **OPTIONS).fit(make(table)) for name, make in LIBRARIES.items()}


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "m"
    models["polars"].save(path)
    return path


@pytest.mark.parametrize("library", LIBRARIES)
@given(rows=ROWS)
def test_impute_returns_every_known_cell_and_type_of_a_dataframe(models, library, rows):
    frame = LIBRARIES[library](as_arrow(rows))
    before = cells_of(frame)
    imputed = models[library].impute(frame)
    assert type(imputed) is type(frame) and types_of(imputed) == types_of(frame)
    assert_only_missing_values_changed(before, cells_of(imputed))
    assert cells_of(frame) == before


def written(path):
    """The rows of an output, as the format's own library reads them, in the types of `TYPES`."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
    else:
        with path.open(newline="", encoding="utf-8") as file:
            mark = {".csv": ",", ".tsv": "\t", ".txt": " "}[path.suffix]
            names, *rows = csv.reader(file, delimiter=mark)
    parse = {"day": lambda x: pd.Timestamp(x).date(), "x": float, "big": int, "small": int}
    parse |= {"single": lambda x: float(np.float32(x)), "price": lambda x: Decimal(str(x))}
    parse["ok"] = lambda x: str(x) == "True"
    text = unescape if path.suffix == ".xlsx" else str
    return [
        {
            n: None if x in (None, "") else parse.get(n, text)(x)
            for n, x in zip(names, row, strict=True)
        }
        for row in rows
    ]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv", "tsv", "txt"])
@given(rows=ROWS)
def test_impute_writes_every_known_cell_and_type_of_a_file(folder, suffix, rows):
    source = folder.with_name("in.parquet")
    output = folder.with_name(f"out.{suffix}")
    pq.write_table(as_arrow(rows), source)
    assert main(["impute", str(folder), str(source), f"--output={output}", "--overwrite"]) == 0
    assert_only_missing_values_changed(rows, written(output))
    assert suffix != "parquet" or pq.read_schema(output) == pq.read_schema(source)


@pytest.mark.slow
@given(rows=ROWS, place=st.integers(0, 12))
def test_text_keeps_its_spelling_and_every_row_gets_a_result(folder, rows, place):
    rows = [*ordinary_rows(12)[:place], *rows, *ordinary_rows(12)[place:]]
    source = folder.with_name("in.csv")
    output = folder.with_name("out.csv")
    with source.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(TYPES))
        writer.writeheader()
        writer.writerows(rows)
    flags = [str(folder), str(source), f"--output={output}", "--overwrite"]
    assert main(["impute", *flags]) == 0
    before, after = (pd.read_csv(p, dtype=str, keep_default_na=False) for p in (source, output))
    is_imputed = (before == "") & ~before.columns.isin(PASSED_THROUGH)
    assert ((before != after) == is_imputed).all(axis=None)
    for command in ("encode", "score"):
        assert main([command, *flags]) == 0
        assert len(pd.read_csv(output)) == len(rows)


def test_text_too_long_for_a_sheet_is_refused_and_not_cut(folder, tmp_path, capsys):
    source = tmp_path / "in.parquet"
    pq.write_table(as_arrow([{"comment": "a" * 40_000}]), source)
    assert main(["impute", str(folder), str(source), f"--output={tmp_path}/out.xlsx"]) == 1
    assert "32,767 characters" in capsys.readouterr().err and list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_samples_come_in_the_fitted_library(models, folder, library):
    model = load(folder) if library == "polars" else models[library]
    frame = LIBRARIES[library](as_arrow(ordinary_rows(9)))
    new = model.sample(200)
    rows = cells_of(new)
    assert type(new) is type(frame) is type(model.inverse_transform(model.transform(frame)))
    assert list(rows[0]) == [name for name in TYPES if name not in ("id", "day", "comment")]
    assert {row["code"] for row in rows} == set(CODES)
    assert 0.7 < np.mean([row["flag"] is None for row in rows]) < 0.9
    assert types_of(new)[:4] == types_of(frame)[2:6]
    np.testing.assert_allclose(model.transform(frame), models["pandas"].transform(frame))


def test_an_imputed_interval_is_an_interval():
    frame = pd.DataFrame(curved(100), columns=list("abc")).assign(bin=lambda t: pd.cut(t.a, 3))
    incomplete = frame.assign(bin=frame.bin.mask(frame.index < 10))
    imputed = NeuralPCA(**OPTIONS).fit(frame).impute(incomplete)
    assert imputed.bin.dtype == frame.bin.dtype and (imputed.bin == frame.bin)[:10].mean() >= 0.8


def test_pandas_na_is_missing_in_any_column():
    frame = pd.DataFrame(curved(50), columns=list("abc")).mask(np.eye(50, 3, dtype=bool))
    objects = frame.convert_dtypes().astype(object)
    fit = NeuralPCA(missing="impute", max_steps=0, random_state=0).fit
    expected = fit(frame).transform(frame)
    for X in (objects, objects.to_numpy()):
        np.testing.assert_allclose(fit(X).transform(X), expected)


def test_integer_names_in_another_order_and_a_flag_as_text_are_refused():
    frame = pd.DataFrame(curved(50), columns=[2019, 2020, 2021])
    model = NeuralPCA(max_steps=0).fit(frame)
    with pytest.raises(ValueError, match="order of the fit, 2019, 2020, 2021"):
        model.transform(frame.iloc[:, ::-1])
    np.testing.assert_array_equal(model.transform(frame), model.transform(frame.to_numpy()))
    for estimator in (NeuralPCA, PCAAutoencoder):
        with pytest.raises(ValueError, match="'standardize' parameter"):
            estimator(standardize="False").fit(frame)


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_a_column_that_is_empty_in_one_fold_gets_a_warning(convert):
    x = curved(60)
    x[12:, 1] = np.nan
    with pytest.warns(DataWarning, match="no known cell.*: 1"):
        scores = cross_val_score(NeuralPCA(missing="impute", max_steps=0), convert(x), cv=3)
    assert np.isfinite(scores).all()


@pytest.mark.slow
def test_train_needs_no_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0)
    frame = pd.DataFrame(ordinary_rows(80))[["id", "day", "x", "small", "grade", "sign", "comment"]]
    frame = frame.assign(number=range(80), x=frame.x.mask(frame.index % 11 == 3, -999))
    frame.to_csv("t.csv", index=False)
    assert main(["train", "t.csv"]) == 1
    assert "--na-values=-999" in capsys.readouterr().err
    assert main(["train", "t.csv", "--na-values=-999", "--steps=0"]) == 0
    lines = [line.split() for line in capsys.readouterr().err.splitlines()]
    assert ["number", "counter", "no", "0", "to", "79", "0"] in lines
    model = load("saved_models/t")
    assert list(model.feature_names_in_) == ["x", "small"] and model.standardize
    assert "Seen again" not in Path("saved_models/t/manifest.json").read_text()

    assert main(["impute", "saved_models/t", "t.csv", "--output=whole.csv"]) == 0
    before = pd.read_csv("t.csv")
    after = pd.read_csv("whole.csv")
    pd.testing.assert_frame_equal(after.drop(columns="x"), before.drop(columns="x"))
    np.testing.assert_allclose(after.x, model.impute(before.replace(-999, np.nan)).x)
    assert main(["evaluate", "saved_models/t", "--output=report"]) == 0
    assert "Caution" not in capsys.readouterr().err
    assert "Rows are named by id" in Path("report/report.html").read_text()

    flags = ["train", "t.csv", "--na-values=-999", "--steps=0", "--output=raw"]
    assert main([*flags, "--no-standardize"]) == main([*flags, "--resume"]) == 0
    manifest = json.loads(Path("raw/manifest.json").read_text())
    assert not manifest["record"]["identity"]["standardize"]
    assert "is ignored" not in capsys.readouterr().err
    assert main([*flags, "--no-standardize", "--categorical=auto", "--overwrite"]) == 0
    assert "--no-standardize is ignored" in capsys.readouterr().err


def test_an_earlier_release_s_rows_are_found_as_it_read_them(tmp_path):
    """It used counters and far-off values, and took dashes for missing values and (1) for text."""
    lines = ["n,x,loss,kind,note,name", "0,-999,(1),a,,p"]
    lines += [
        f"{i},{i % 7},({i}),{['-', 'a', 'a', 'a', '1', '1.0'][i % 6]},{'' if i % 3 else 'z'},p{i}"
        for i in range(1, 30)
    ]
    path = tmp_path / "t.csv"
    path.write_text("\n".join(lines))
    data = open_as_released(path, {"missing": "impute", "categorical": "auto"}, 0).data
    assert data.columns == ["n", "x", "kind", "note"]
    assert data.categories == {"kind": ["1", "a"], "note": ["z"]}
    assert data.values[0, 1] == -999 and np.isnan(data.values).sum(axis=0).tolist() == [0, 0, 4, 21]
    assert "-" in defaults_of({"source": {"reading": {"missing": "drop"}}})["na_values"]
