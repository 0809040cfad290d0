"""What lets `NeuralPCA` take missing values and categories, and leave other columns aside."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from tfnpca._columns.categories import Categories, infer_schema, recoded
from tfnpca._columns.dataframes import Kind, Table, is_dataframe
from tfnpca._columns.dataframes_out import as_table, with_fills
from tfnpca._columns.roles import NONE, Role, is_mostly_blank, names_the_rows
from tfnpca._columns.schema import CategoricalColumn, Schema
from tfnpca._core.errors import DataWarning, InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, check_width, dense
from tfnpca._estimators.base import Transformer
from tfnpca._model.model import Model

_LEFT_OUT_AS = {
    Role.IDENTIFIER: "look like IDs",
    Role.COUNTER: "count the rows",
    Role.DATE: "hold dates or times",
    Role.FREE_TEXT: "hold free text",
    Role.EMPTY: "have no known cell in the rows to fit",
}


def _roles(table: Table, categorical: Any, *, gaps: bool) -> list[Role]:
    """Of each column, as the parameter `categorical` asks."""
    columns = table.columns
    roles = [Role.MEASUREMENT] * len(columns)
    if isinstance(categorical, str):
        roles = [column.role() for column in columns]
    elif categorical is not None:
        for j in table.find(categorical):
            counts = [count for text, count in columns[j].counts.items() if text]
            roles[j] = Role.IDENTIFIER if names_the_rows(counts) else Role.CATEGORY
    for j, column in enumerate(columns) if gaps else ():
        if roles[j] == Role.CATEGORY:
            is_empty = set(column.counts) == {NONE}
        else:
            is_empty = column.kind is Kind.NUMBERS and np.isnan(column.numbers()).all()
        roles[j] = Role.EMPTY if is_empty else roles[j]
    return roles


def _features(table: Table, roles: list[Role]) -> list[int]:
    """The positions of the columns to fit. A warning names the others."""
    kept = [j for j, role in enumerate(roles) if role not in _LEFT_OUT_AS]
    for role, reason in _LEFT_OUT_AS.items():
        names = listed(
            [repr(name) for name, r in zip(table.names, roles, strict=True) if r == role]
        )
        if names and not kept:
            raise InputError(f"No column is left to fit. These {reason}: {names}.")
        if names:
            message = f"These columns {reason}, so the model leaves them out: {names}."
            warnings.warn(message, DataWarning, stacklevel=2)
    return kept


class MixedTransformer(Transformer):
    missing: str | None
    categorical: Any
    _model: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _fit_rows(self, rows: Rows, columns: Schema | None = None) -> None:
        raise NotImplementedError

    def _fit(self, X: Any) -> None:
        gaps = self.missing == "impute"
        if (gaps or self.categorical is not None) and np.ndim(X) == 4:
            raise InputError("missing and categorical are for tables, and X holds images.")
        check_width(getattr(X, "shape", ())[1:])  # before its columns are looked at
        categorical = self.categorical
        kind = getattr(getattr(X, "dtype", None), "kind", "O")  # a tensor's dtype has none
        if isinstance(categorical, str) and not is_dataframe(X) and kind in "iuf":
            categorical = None
        may_have_empty_columns = gaps and np.ndim(X) == 2 and not scipy.sparse.issparse(X)
        if categorical is not None or is_dataframe(X) or may_have_empty_columns:
            self._fit_table(Table.of(X), categorical, gaps=gaps)
        else:
            rows = Rows.of(self._rows_to_fit(X, gaps=gaps))
            self._fit_rows(rows, infer_schema(rows, {}, {}, allow_missing=gaps))

    def _fit_table(self, whole: Table, categorical: Any, *, gaps: bool) -> None:
        roles = _roles(whole, categorical, gaps=gaps and whole.data.shape[0] > 1)
        kept = _features(whole, roles)
        table = whole.only(kept)
        labelled = {k: whole.columns[j] for k, j in enumerate(kept) if roles[j] == Role.CATEGORY}
        categories: Categories = {}
        values = None
        if labelled:
            height = table.data.shape[0]
            blank_is_none = [
                j
                for j, one in labelled.items()
                if is_mostly_blank(one.counts, one.counts[NONE], height)
            ]
            values, categories = table.as_numbers(labelled, blank_is_none)
        x = self._rows_to_fit(table.native, values, gaps=gaps)
        if left_out := [
            name for name, role in zip(whole.names, roles, strict=True) if role in _LEFT_OUT_AS
        ]:
            self._data_info = replace(self._data_info, left_out=left_out)
        if self._data_info.columns:
            dtypes = [whole.columns[j].dtype for j in kept]
            self._data_info = replace(self._data_info, dtypes=dtypes, library=table.library)
        types = {j: column.type_fields() for j, column in labelled.items()}
        columns = infer_schema(Rows.of(x), categories, types, allow_missing=gaps)
        self._fit_rows(Rows.of(recoded(x, categories, columns, None, warn=False)), columns)

    def _places(self, table: Table) -> list[int]:
        """Of the model's columns. Those that the fit left out may be there or not."""
        has_more = len(table.names) > self.n_features_in_
        return table.places_without(self._data_info.left_out if has_more else [])

    @property
    def _categorical_columns(self) -> tuple[CategoricalColumn, ...]:
        return self._model.schema.categorical if self._model.schema else ()

    def _rows(self, X: Any, *, gaps: bool = False) -> Any:
        self._check_fitted()
        gaps |= self.missing == "impute"
        if not self._categorical_columns and (
            scipy.sparse.issparse(X) or not self._data_info.left_out
        ):
            return super()._rows(X, gaps=gaps)
        table = Table.of(X)
        table = table.only(self._places(table))
        if not self._categorical_columns:
            return super()._rows(table.native, gaps=gaps)
        self._check_columns(table.native, reset=False)
        labelled = [one.column for one in self._categorical_columns]
        blank_is_none = [one.column for one in self._categorical_columns if NONE in one.categories]
        values, categories = table.as_numbers(labelled, blank_is_none)
        x = self._checked(self._as_floats(values), gaps)
        return recoded(x, categories, self._model.schema, self._data_info.columns)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The components' names. `input_features` may name the columns that were left out."""
        left_out = self._data_info.left_out
        if input_features is not None:
            input_features = [name for name in input_features if name not in left_out]
        return np.asarray(super().get_feature_names_out(input_features))

    def _as_table(self, x: np.ndarray, *, typed: bool = False) -> Any:
        """With its labels and, if `typed`, with the types of the DataFrame that was fitted."""
        dtypes = self._data_info.dtypes if typed else []
        if not dtypes and not self._categorical_columns:
            return x
        names = getattr(self, "feature_names_in_", None)
        library = self._data_info.library or "pandas"
        return as_table(x, self._model.schema, names, dtypes, library)

    def inverse_transform(self, X: Any) -> Any:
        """The data for any number of leading components.

        With categorical columns it has their labels, in a DataFrame if the columns have names.
        A label that is too rare to have an indicator of its own comes back as missing.
        """
        return self._as_table(super().inverse_transform(X))

    def impute(self, X: Any) -> Any:
        """A copy of `X` in which each missing cell has its expected value, given its row's others.

        It stays within the column's range, and a missing label gets the likeliest one. All other
        cells and columns stay as they are, and so do all types: among integers it is rounded.
        """
        x = self._rows(X, gaps=True)
        filled = self._apply(self._model.impute, x)
        has_others = self._data_info.left_out and not scipy.sparse.issparse(X)
        if not is_dataframe(X) and not self._categorical_columns and not has_others:
            return filled
        table = Table.of(X)
        gaps = np.isnan(dense(x))
        return with_fills(table, self._places(table), filled, gaps, self._model.schema)
