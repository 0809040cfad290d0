"""Which columns and which rows a fit leaves out."""

import numpy as np
import pandas as pd
import pytest

from tfnpca import DataWarning
from tfnpca._columns.dataframes import UserTable
from tfnpca._columns.outliers import outlying_cells, without_outliers
from tfnpca._columns.roles import Role, is_date, role_by_form
from tfnpca._columns.selection import select_columns
from tfnpca._core.rows import Rows


def orders(count=60):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "customer_id": rng.integers(10, size=count),
            "price": rng.normal(size=count),
            "row": range(count),
            "day": pd.date_range("2024-01-01", periods=count).astype(str),
            "shop": rng.choice(["east", "west"], count),
            "remark": [f"It came {i} days late" for i in range(count)],
            "unused": np.nan,
        }
    )


def test_auto_keeps_measurements_and_categories_and_names_each_other_column():
    with pytest.warns(DataWarning) as caught:
        selection = select_columns(UserTable.of(orders()), "auto", allow_missing=True)
    assert selection.table.names == ["price", "shop"]
    assert selection.categorical == [1]
    assert selection.left_out == ["customer_id", "row", "day", "remark", "unused"]
    messages = "".join(str(warning.message) for warning in caught)
    assert all(repr(name) in messages for name in selection.left_out)


@pytest.mark.parametrize("categorical", [["shop"], [1], [-1], [False, True]])
def test_a_column_is_listed_by_name_by_position_or_in_a_mask(categorical):
    table = UserTable.of(orders()[["price", "shop"]])
    assert select_columns(table, categorical, allow_missing=False).categorical == [1]


def test_a_table_with_nothing_to_fit_is_refused():
    with pytest.raises(ValueError, match=r"No column is left.*hold dates"):
        select_columns(UserTable.of(orders()[["day"]]), "auto", allow_missing=False)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d.%m.%y %H:%M", "%H:%M", "%Y%m%dT%H%M", "%Y-%m", "%a, %d %b %Y", "%B %Y"]
)
def test_a_date_is_known_as_strftime_writes_it(form):
    assert is_date(pd.Timestamp(2024, 1, 31, 8, 30).strftime(form))


@pytest.mark.parametrize(
    ("cell", "role"),
    [
        ("12%", Role.AMOUNT),
        ("3 mmol/L", Role.AMOUNT),
        ("70kg", Role.AMOUNT),
        ("(EUR 1,200)", Role.AMOUNT),
        ("3rd", None),
        ("V45", None),
    ],
)
def test_a_number_with_a_unit_is_told_from_a_code(cell, role):
    assert role_by_form([cell]) == role


def test_a_planted_mistake_is_an_outlier_and_its_row_is_left_out():
    x = np.random.default_rng(0).normal(size=(40_000, 3))  # several chunks
    x[::9, 2] = np.nan
    x[30_001, 2] = -9999
    with pytest.warns(DataWarning, match="-9999 in row 30,002 of column 'c'"):
        rows = without_outliers(Rows.of(x), np.arange(3), ["a", "b", "c"])
    assert np.setdiff1d(np.arange(len(x)), rows.index).tolist() == [30_001]


def test_a_rare_flag_a_code_and_many_far_values_are_no_outliers():
    x = np.random.default_rng(0).normal(size=(1000, 30))
    x[:, 0] = np.arange(1000) == 5
    x[7, 1] = 9999  # in a column of codes
    numeric = np.delete(np.arange(30), 1)
    assert not len(outlying_cells(Rows.of(x), numeric))
    x[np.arange(2, 30), np.arange(2, 30)] = 9999  # in 28 of the rows
    assert not len(outlying_cells(Rows.of(x), numeric))
