"""What lets `NeuralPCA` take gaps and labels. Tables of plain numbers need no pandas."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from tfnpca._errors import InputError
from tfnpca._estimators.base import Transformer
from tfnpca._io.labels import Categories, describe, recoded
from tfnpca._model.columns import Columns
from tfnpca._model.model import Model
from tfnpca._rows import Rows, dense


class MixedTransformer(Transformer):
    missing: str | None
    categorical: Any
    _model: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _fit_rows(self, rows: Rows, columns: Columns | None = None) -> None:
        raise NotImplementedError

    def _fit(self, X: Any) -> None:
        categories: Categories = {}
        gaps, types, left_out = self.missing == "impute", {}, []
        if (gaps or self.categorical is not None) and np.ndim(X) == 4:
            raise InputError("missing and categorical are for tables, and X holds images.")
        kind = getattr(getattr(X, "dtype", None), "kind", "O")  # a tensor's dtype has none
        numbers = not hasattr(X, "columns") and kind in "iuf"
        dtypes = [str(dtype) for dtype in X.dtypes] if hasattr(X, "iloc") and X.ndim == 2 else []
        auto = isinstance(self.categorical, str)
        if self.categorical is not None and not (auto and numbers):
            from tfnpca._estimators import frames

            frame = frames.as_frame(X)
            labelled = frames.label_columns(frame, self.categorical)
            ids = frames.id_columns(frame, labelled)
            kept = [j for j in range(frame.shape[1]) if j not in ids]
            left_out, frame = frame.columns[ids].tolist(), frame.iloc[:, kept]
            X, categories = frames.as_numbers(frame, [kept.index(j) for j in labelled if j in kept])
            dtypes = dtypes and [dtypes[j] for j in kept]
            types = {j: frames.type_of(frame.iloc[:, j]) for j in categories}
        x = self._rows_to_fit(X, gaps=gaps)
        self._origin |= {"left_out": left_out} if left_out else {}
        self._origin |= {"dtypes": dtypes} if dtypes and self._origin["columns"] else {}
        columns = describe(Rows.of(x), categories, types, gaps=gaps)
        self._fit_rows(Rows.of(recoded(x, categories, columns, None, warn=False)), columns)

    def _rows(self, X: Any, *, gaps: bool = False) -> Any:
        self._check_fitted()
        columns, left_out = self._model.columns, self._origin.get("left_out", [])
        gaps |= self.missing == "impute"
        if not left_out and not (columns and columns.labelled):
            return super()._rows(X, gaps=gaps)
        from tfnpca._estimators import frames

        frame = frames.as_frame(X, left_out, self.n_features_in_)
        validate_data(self, frame, reset=False, skip_check_array=True)  # or places would mislead
        labelled = [one.column for one in columns.labelled] if columns else []
        numbers, categories = frames.as_numbers(frame, labelled)
        x = super()._rows(numbers, gaps=gaps)
        return recoded(x, categories, columns, self._origin["columns"])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The components' names. `input_features` may name the columns that were left out."""
        left_out = getattr(self, "_origin", {}).get("left_out", [])
        if input_features is not None:
            input_features = [name for name in input_features if name not in left_out]
        return np.asarray(super().get_feature_names_out(input_features))

    def _as_table(self, x: np.ndarray, *, typed: bool = False) -> Any:
        """With its labels and, if `typed`, with the types of the DataFrame that was fitted."""
        columns = self._model.columns
        dtypes = self._origin.get("dtypes", []) if typed and find_spec("pandas") else []
        if not dtypes and not (columns and columns.labelled):
            return x
        from tfnpca._estimators.frames import as_table

        return as_table(x, columns, getattr(self, "feature_names_in_", None), dtypes)

    def inverse_transform(self, X: Any) -> Any:
        """The data for any number of leading components.

        With categorical columns it has their labels, in a DataFrame if the columns have names.
        A label that is too rare to have an indicator of its own comes back as missing.
        """
        return self._as_table(super().inverse_transform(X))

    def impute(self, X: Any) -> Any:
        """A copy of `X` in which each missing cell has its expected value, given its row's others.

        It stays within the column's range, and a missing label gets the likeliest one. All other
        cells and columns stay as they are.
        """
        x = self._rows(X, gaps=True)
        filled = self._apply(self._model.impute, x)
        left_out, columns = self._origin.get("left_out", []), self._model.columns
        if not hasattr(X, "iloc") and not left_out and not (columns and columns.labelled):
            return filled
        from tfnpca._estimators import frames

        everything = frames.as_frame(X).columns
        places = [
            j
            for j, name in enumerate(everything)
            if len(everything) == x.shape[1] or name not in left_out
        ]
        return frames.with_fills(X, places, filled, np.isnan(dense(x)), columns)
