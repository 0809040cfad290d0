"""The parts of `NeuralPCA` that explain it: its loadings, and which rows and cells are odd."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils._set_output import _get_container_adapter
from sklearn.utils.validation import check_is_fitted

from tfnpca._core.errors import DataWarning, InputError
from tfnpca._core.names import unnamed
from tfnpca._estimators.mixed import MixedTransformer
from tfnpca._model import explain

_FEWEST_NORMAL_ROWS = 20  # fewer cannot even place p = 0.05
_ENOUGH_NORMAL_ROWS = 100  # to place p = 0.01, the usual limit


class Explaining(MixedTransformer):
    explained_variance_: np.ndarray
    noise_variance_: float

    @property
    def scale_(self) -> np.ndarray:
        """What `standardize` divides each column by. Otherwise, and for labels, it is 1."""
        check_is_fitted(self)
        unit, columns = self._model.error_unit.flatten(), self._model.schema
        return np.where(columns.is_indicator, 1, unit)[columns.starts] if columns else unit

    @property
    def loadings_(self) -> np.ndarray:
        """`[n_components_, n_features_in_]`: how each column changes with each component.

        Each is the least-squares slope of the column, over `scale_`, on the component, in the rows
        that were fitted. For a linear model that is PCA's `components_`. A categorical column has
        no sign: it gets the root of the sum of its labels' squared slopes.
        """
        check_is_fitted(self)
        slopes, columns = explain.loadings(self._model, self.n_components_), self._model.schema
        if columns is None:
            return slopes
        sizes = np.sqrt(columns.totals(np.square(slopes)))
        return np.where(columns.is_indicator[columns.starts], sizes, slopes[:, columns.starts])

    def _need_directions(self, name: str) -> None:
        check_is_fitted(self)
        model = self._model
        if not model.linear or (model.schema and model.schema.categorical):
            kind = "a curved coordinate" if not model.linear else "a mix of numbers and labels"
            raise AttributeError(
                f"This NeuralPCA has no {name}: each component is {kind}, and no direction among "
                "the columns. See loadings_ for how the columns change with it, or change it and "
                "call inverse_transform."
            )

    @property
    def components_(self) -> np.ndarray:
        """PCA's axes as rows, for `(X - mean_) / scale_`. Only a linear model has them."""
        self._need_directions("components_")
        return self.loadings_

    def get_covariance(self) -> np.ndarray:
        """Probabilistic PCA's covariance of `X / scale_`. Only a linear model has one."""
        self._need_directions("get_covariance")
        axes, variances = (
            self.components_,
            np.maximum(self.explained_variance_ - self.noise_variance_, 0),
        )
        return np.asarray(axes.T * variances @ axes + self.noise_variance_ * np.eye(axes.shape[1]))

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        self._need_directions("get_precision")
        return np.linalg.inv(self.get_covariance())

    def _errors(self, x: Any) -> np.ndarray:
        return self._apply(
            partial(explain.reconstruction_error, self._model, count=self.n_components_), x
        )

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Each row's mean squared error over its known cells, from `n_components_` components.

        It is in the units that training weighed: those of the columns over `scale_`.
        """
        return self._errors(self._rows(X))

    def p_values(self, X: Any) -> np.ndarray:
        """For each row, the share of ordinary rows whose density is as low.

        It is calibrated on rows that the density was not fitted to, so `p < 0.01` flags about 1%
        of new rows that are like the fitted ones. A row with gaps is judged by its known cells.
        Fitted rows look too ordinary here: `held_out_p_values_` has theirs.
        """
        x = self._rows(X)
        return self._apply(self._model.p_values, x)

    def calibrate(self, X: Any) -> Self:
        """Resets `p_values`, so that `p < 0.01` flags about 1% of rows like those of `X`.

        The components and the density stay as they are, so nothing is trained, and TensorFlow is
        not needed. `save`, a pickle and `export_onnx` keep the result, which holds no row of `X`.

        Args:
            X: Normal rows that the model was not fitted on, such as a later stretch of a process.

        Returns:
            This estimator.

        >>> fitted, later = np.random.default_rng(0).normal(size=(2, 1000, 3))
        >>> model = NeuralPCA(max_steps=0).fit(fitted).calibrate(2 * later)
        >>> float(np.mean(model.p_values(2 * later) < 0.01).round(2))
        0.01
        """
        x = self._rows(X)
        count = x.shape[0]
        if count < _FEWEST_NORMAL_ROWS:
            raise InputError(f"calibrate needs at least {_FEWEST_NORMAL_ROWS} rows, got {count}.")
        if count < _ENOUGH_NORMAL_ROWS:
            warnings.warn(
                f"With {count} rows, p-values below {1 / (count + 1):.2g} are extrapolated, so a "
                "limit of 0.01 may not hold its rate. Calibrate on more rows.",
                DataWarning,
                stacklevel=2,
            )
        self._model = self._model.calibrated(self._apply(self._model.scores, x))
        return self

    @property
    def _column_names(self) -> list[Any]:
        """Those of the fitted DataFrame or file, or else `column_1` and so on."""
        names = self._data_info.columns or self._data_info.numbered_columns
        return list(names or unnamed(self.n_features_in_))

    def contributions(self, X: Any) -> Any:
        """`[rows, n_features_in_]`: how surprising each cell is, given the rest of its row.

        Read it as a squared number of standard deviations from the expected value: about 1 is
        ordinary, and above 9 is rare. A missing cell has 0.

        After `set_output(transform="pandas")` it is a DataFrame, with the columns' names and the
        index of `X`. `"polars"` works too.
        """
        x = self._rows(X)
        surprise = self._apply(lambda part: self._model.contributions(part).surprise, x)
        adapter = _get_container_adapter("transform", self)
        if adapter is None:
            return surprise
        names = self._column_names
        if adapter.container_lib != "pandas":  # only pandas has names that are not text
            names = list(map(str, names))
        return adapter.create_container(surprise, X, names)
