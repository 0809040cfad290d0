"""`NeuralPCA`, the scikit-learn estimator.

`NeuralPCA.fit` turns the user's data into rows of floats and the parameters into settings, and
calls `tfnpca._model.pipeline.fit_model`, which has the stages of a fit. The other methods check
their input in the same way, and call the `Model` that the fit gave.
"""

import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils._set_output import _get_container_adapter
from sklearn.utils.validation import check_scalar

from tfnpca._columns.column import Name
from tfnpca._columns.dataframes import UserData, UserTable, is_dataframe
from tfnpca._columns.dataframes_out import as_table
from tfnpca._columns.imputed import with_imputed
from tfnpca._columns.schema import CategoricalColumn, Category, Schema
from tfnpca._columns.selection import CategoricalChoice
from tfnpca._components.settings import FLOWS, FitSettings
from tfnpca._components.summary import FitSummary
from tfnpca._core import deferred
from tfnpca._core.errors import DataWarning, InputError
from tfnpca._core.names import unnamed
from tfnpca._core.rows import Rows, dense, in_chunks, working_dtype
from tfnpca._estimators import parameters, persistence, table_inputs
from tfnpca._estimators.base import Transformer
from tfnpca._estimators.inputs import Floats, TrainingInput, check_components, check_rows
from tfnpca._estimators.parameters import RandomState, draw_seed
from tfnpca._estimators.warm_start import warm_start_from
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._model import explain
from tfnpca._model.given import given_cells
from tfnpca._model.model import Model
from tfnpca._model.pipeline import fit_model, fitter_for
from tfnpca._model.shortcut import shortcut
from tfnpca._model.truncation import Truncation
from tfnpca._saving.description import Arrays, assemble
from tfnpca._saving.legacy.estimator_state import State, upgrade_state
from tfnpca._saving.manifest import Manifest
from tfnpca._training.monitor import Monitor, ProgressMonitor
from tfnpca._training.run import Run

if TYPE_CHECKING:  # applying a model must not import TensorFlow
    import tensorflow_probability as tfp

    from tfnpca._model.distribution import CopiedLayers
    from tfnpca.keras_model import NeuralPCAFlow

_FEWEST_CALIBRATION_ROWS = 20  # fewer cannot even place p = 0.05
_ENOUGH_CALIBRATION_ROWS = 100  # to place p = 0.01, the usual limit
_NEGLIGIBLE_VARIANCE = 1e-9  # of a component's variance with the training noise


class NeuralPCA(Transformer):
    """Nonlinear PCA that inverts exactly and has a density. It stands in for scikit-learn's `PCA`.

    Training starts at linear PCA. If the validation rows show no gain, the components stay PCA's,
    and a `LinearFallbackWarning` says why. It takes tables, and images with a channel axis.

    Below, `n_features` is the number of a table's columns, or of the values in an image.

    Args:
        n_components: How many components `transform` gives, and training concentrates on. None
            gives all. A share such as 0.95 picks the fewest that explain that much, and `"mle"`
            takes linear PCA's estimate.
        whiten: Whether `transform` scales each component to unit variance.
        standardize: Whether to weigh the columns equally, as PCA of the correlation matrix does.
        missing: `"impute"` accepts NaN: rows with missing values train, and every method takes
            them. None refuses it.
        categorical: `"auto"` takes a DataFrame's text, boolean and categorical columns as
            categories, and leaves out identifiers, counters, dates and free text. A list takes
            the columns with those names or positions. The numbers are then standardised.
        flow: `"auto"` takes the best model for the data. `"spline"`, `"ffjord"` or a TFP bijector
            trains a `NeuralPCAFlow` around that flow. A bijector is on vectors, its `inverse` maps
            standardised data to latent, and a copy of it is trained.
        n_neighbors: With a number such as 10, the leading components keep that many neighbours
            together, which makes a better map of clusters.
        max_steps: The most training steps. None adapts them to the data. 0 is PCA and a Gaussian.
        batch_size: The rows in a training step. None adapts it to the data.
        learning_rate: The optimizer's peak rate. None takes the default for the kind of model.
        warm_start: Whether `fit` goes on from the present model, so that each component keeps its
            place and its sign. Give it all the rows that the model should describe.
        random_state: An integer or a NumPy generator makes the fit and `sample` repeatable.
        verbose: Whether to show progress on standard error.
        copy: Accepted as in `PCA`. The input is never changed.
        svd_solver: Accepted as in `PCA`, and not used: the table's size chooses the decomposition.
        tol: Accepted as in `PCA`, and not used.
        iterated_power: Accepted as in `PCA`, and not used.
        n_oversamples: Accepted as in `PCA`, and not used.
        power_iteration_normalizer: Accepted as in `PCA`, and not used.

    Attributes:
        n_components_ (int): How many components `transform` gives.
        n_features_in_ (int): `n_features`, without any columns that the fit left out.
        feature_names_in_ (np.ndarray): `[n_features]`, the columns' names, if they are text.
        n_samples_ (int): How many rows were fitted, without any that the fit left out.
        n_steps_ (int): The training steps that led to the model. 0 means that it is linear PCA. If
            a table's autoencoder was rejected and only the regressions were kept, it is the steps
            that the autoencoder was tried for.
        mean_ (np.ndarray): `[n_features]`, the columns' means. A categorical column has NaN.
        explained_variance_ (np.ndarray): `[n_components_]`, the components' variances, descending.
        explained_variance_ratio_ (np.ndarray): `[n_components_]`, the share of the squared error
            that each component removes.
        singular_values_ (np.ndarray): `[n_components_]`, as in `PCA`: the root of each
            component's sum of squares.
        noise_variance_ (float): As in `PCA`: the mean variance of the remaining components.
        held_out_errors_ (dict[int, float]): Maps k to the mean squared error of the validation
            rows, rebuilt from k components.
        held_out_linear_errors_ (dict[int, float]): The same for linear PCA.
        held_out_p_values_ (np.ndarray): `[rows]`, for each row of the fitted table its p-value
            under a density that was fitted without it. Use it to find anomalies there. `save`
            leaves it out.

    Example:
        Points near a parabola need two linear components, but only one curved one.

        >>> import numpy as np
        >>> from tfnpca import NeuralPCA
        >>> rng = np.random.default_rng(0)
        >>> t = rng.uniform(-2, 2, 500)
        >>> X = np.column_stack([2 * t, t**2]) + rng.normal(0, 0.1, (500, 2))
        >>> model = NeuralPCA(n_components=1, max_steps=100, random_state=0).fit(X)
        >>> model.transform(X).shape
        (500, 1)
        >>> model.held_out_errors_[1] < 0.2 * model.held_out_linear_errors_[1]
        True
    """

    _parameter_constraints: ClassVar[dict[str, Sequence[object]]] = {
        "n_components": [parameters.POSITIVE_INTEGER, parameters.SHARE, StrOptions({"mle"}), None],
        "whiten": parameters.BOOLEAN,
        "standardize": parameters.BOOLEAN,
        "missing": [StrOptions({"impute"}), None],
        "categorical": [StrOptions({"auto"}), "array-like", None],
        "flow": [StrOptions(set(FLOWS)), HasMethods("inverse_log_det_jacobian")],
        "n_neighbors": [parameters.POSITIVE_INTEGER, None],
        "max_steps": [parameters.NON_NEGATIVE_INTEGER, None],
        "batch_size": [parameters.POSITIVE_INTEGER, None],
        "learning_rate": [parameters.POSITIVE_REAL, None],
        "warm_start": parameters.BOOLEAN,
        "random_state": parameters.RANDOM_STATE,
    }

    _model: Model
    _summary: FitSummary
    _dtype: str  # of the fitted rows, which samples and the TFP objects have too
    _spread: np.ndarray  # [features], what `whiten` divides each of the model's components by

    # TensorFlow's objects are made on first use, and are never pickled.
    _tfp_layers: "CopiedLayers | None" = None
    _keras_flow: "NeuralPCAFlow | None" = None

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        missing: str | None = None,
        categorical: CategoricalChoice = None,
        flow: "str | tfp.bijectors.Bijector" = "auto",
        n_neighbors: int | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        warm_start: bool = False,
        random_state: RandomState = None,
        verbose: int = 0,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.missing = missing
        self.categorical = categorical
        self.flow = flow
        self.n_neighbors = n_neighbors
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.copy = copy
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer

    # Fitting

    def fit(self, X: UserData, y: object = None) -> Self:
        """Fits the components and the density. A fit that fails or is interrupted changes nothing.

        Args:
            X: A table of `[rows, n_features]`, as an array, a sparse matrix, or a DataFrame of
                pandas, Polars or PyArrow. Or images, as `[rows, height, width, channels]`.
            y: Ignored.

        Returns:
            This estimator.

        Raises:
            ValueError: A parameter or `X` cannot be used. The message names it, or the cell.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> model = NeuralPCA(2, max_steps=0).fit(load_iris().data)  # no steps: linear PCA
            >>> model.explained_variance_ratio_.round(2)
            array([0.92, 0.05])
        """
        self._validate_params()
        fitted = self._unfitted_copy()
        data = table_inputs.check_training_data(
            fitted, X, self.categorical, allow_missing=self._allows_missing
        )
        settings = self._fit_settings(data)
        fitter = fitter_for(settings, data.rows, data.schema, self._users_bijector)

        result = fit_model(fitter, data.rows, data.schema, self._run(data, settings))

        x = data.rows.array
        fitted._shape = data.rows.shape
        fitted._data_info = data.data_info
        fitted._set_model(result.model, result.summary, np.result_type(x.dtype, np.float32).name)
        if x.ndim == 2 and result.model.is_calibrated:
            fitted.held_out_p_values_ = result.held_out_p_values(x)
        return self._take_fit_from(fitted)

    @property
    def _allows_missing(self) -> bool:
        return self.missing == "impute"

    @property
    def _users_bijector(self) -> "tfp.bijectors.Bijector | None":
        return None if isinstance(self.flow, str) else self.flow

    def _fit_settings(self, data: TrainingInput) -> FitSettings:
        """The parameters as Python's own numbers, since the settings are saved as JSON."""
        return FitSettings(
            flow=self.flow if isinstance(self.flow, str) else "custom",
            seed=draw_seed(self.random_state),
            standardize=bool(self.standardize),
            components=self._components_to_fit(data.rows, data.schema),
            steps=None if self.max_steps is None else int(self.max_steps),
            batch_size=None if self.batch_size is None else int(self.batch_size),
            learning_rate=None if self.learning_rate is None else float(self.learning_rate),
            neighbors=None if self.n_neighbors is None else int(self.n_neighbors),
            warm_start=bool(self.warm_start) and hasattr(self, "_model"),
        )

    def _components_to_fit(self, rows: Rows, schema: Schema | None) -> int | None:
        """`n_components` as a number. It is None for all, and for a share, which needs the fit."""
        if self.n_components == "mle":
            if schema:
                raise InputError(
                    'n_components="mle" takes no missing values or categories. Give a number or '
                    "a share."
                )
            x = scale(rows.take().reshape(len(rows), -1), with_std=bool(self.standardize))
            return max(1, int(PCA("mle").fit(x).n_components_))
        if not isinstance(self.n_components, numbers.Integral):
            return None
        count = int(self.n_components)
        features = len(schema.feature_columns) if schema else math.prod(rows.shape)
        if count > features:
            raise InputError(f"n_components={count} is more than n_features={features}.")
        return count

    def _run(self, data: TrainingInput, settings: FitSettings) -> Run:
        """What surrounds the fit: who hears of its progress, and any model to go on from."""
        warm_start = None
        if settings.warm_start:
            warm_start = warm_start_from(
                self._model, self._summary, self._data_info, data=data, settings=settings
            )
        return Run(
            settings.identity(data.rows),
            monitor=ProgressMonitor() if self.verbose else Monitor(),
            columns=data.data_info.columns,
            warm_start=warm_start,
        )

    def _set_model(self, model: Model, summary: FitSummary, dtype: str) -> None:
        """Takes a fitted or a loaded model, and sets the attributes that follow from it."""
        self._model = model
        self._summary = summary
        self._dtype = dtype
        self._tfp_layers = None
        self._keras_flow = None

        self.n_samples_ = summary.rows
        self.n_steps_ = summary.kept_step
        self.held_out_errors_ = dict(zip(summary.ks, summary.errors, strict=True))
        self.held_out_linear_errors_ = dict(zip(summary.ks, summary.linear_errors, strict=True))
        self.mean_ = self._by_column(np.array(summary.mean), if_categorical=np.nan)

        shares = summary.explained_shares(model.linear)
        self.n_components_ = self._components_to_give(shares)
        self.explained_variance_ratio_ = shares[: self.n_components_]
        self._set_variances(np.array(summary.variances))

    def _components_to_give(self, shares: np.ndarray) -> int:
        """`n_components_`, given the share of the squared error that each component removes."""
        count = self._summary.identity["components"] or self._width
        if isinstance(self.n_components, float | np.floating):
            too_few = np.searchsorted(np.cumsum(shares), self.n_components, "right")
            count = min(count, int(too_few) + 1)
        return count

    def _set_variances(self, biased_variances: np.ndarray) -> None:
        """Sets the attributes that `PCA` derives from the variances of all the components."""
        rows = self.n_samples_
        variances = biased_variances * rows / (rows - 1)
        self.explained_variance_ = variances[: self.n_components_]
        self.singular_values_ = np.sqrt(self.explained_variance_ * (rows - 1))
        remaining = variances[self.n_components_ : rows]
        self.noise_variance_ = float(remaining.mean()) if len(remaining) else 0.0

        # Whitening would blow up a component that has no variance, so that one is divided by the
        # spread of its training noise.
        spread_with_noise = self._model.spread
        has_variance = variances > _NEGLIGIBLE_VARIANCE * spread_with_noise**2
        self._spread = np.where(has_variance, np.sqrt(variances), spread_with_noise)

    # The components

    def transform(self, X: UserData) -> np.ndarray:
        """Encodes each row as its leading components.

        Args:
            X: `[rows, n_features]`, or images. A missing value counts as its expected value.

        Returns:
            `[rows, n_components_]`, in float32 if `X` is and otherwise in float64.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> X = load_iris().data
            >>> NeuralPCA(2, max_steps=0).fit(X).transform(X).shape
            (150, 2)
        """
        x = self._rows(X)
        return self._encode(x, self.n_components_)

    def inverse_transform(self, X: UserData) -> UserData:
        """Decodes any number of leading components. With all of them, a row comes back exactly.

        Args:
            X: `[rows, k]`, as `transform` gives them. k need not be `n_components_`.

        Returns:
            `[rows, n_features]`, or images. Categorical columns have their categories, in a
                DataFrame if the columns have names. A category that is too rare to have an
                indicator of its own comes back as a missing value.

        Example:
            >>> import numpy as np
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> X = load_iris().data
            >>> model = NeuralPCA(max_steps=0).fit(X)
            >>> Z = model.transform(X)
            >>> np.allclose(model.inverse_transform(Z), X)
            True
            >>> model.inverse_transform(Z[:, :1]).shape
            (150, 4)
        """
        self._check_fitted()
        z = check_components(X, self._width)
        return self._as_table(self._decode(z), with_dtypes=False)

    def reconstruction_error(self, X: UserData) -> np.ndarray:
        """How far each row is from what its `n_components_` leading components decode to.

        Args:
            X: `[rows, n_features]`, or images.

        Returns:
            `[rows]`, the mean squared error over each row's known values. It is in the units
                that training weighed, which are those of the columns over `scale_`.
        """
        return self._errors(self._rows(X))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The components' names: `neuralpca0`, `neuralpca1` and so on.

        Args:
            input_features: The columns' names, which are only checked against the fitted ones.
                They may include those that the fit left out.

        Returns:
            `[n_components_]` of text.
        """
        if input_features is not None:
            left_out = self._data_info.left_out
            input_features = [name for name in input_features if name not in left_out]
        return np.asarray(super().get_feature_names_out(input_features))

    # What the components mean

    @property
    def scale_(self) -> np.ndarray:
        """`[n_features]`: what each column is divided by before errors are measured.

        That is its standard deviation if the numbers are standardised. Otherwise, and for a
        categorical column, it is 1.
        """
        self._check_fitted()
        return self._by_column(self._model.error_unit.flatten(), if_categorical=1)

    @property
    def loadings_(self) -> np.ndarray:
        """`[n_components_, n_features]`: how each column changes with each component.

        Each is the least-squares slope of the column, over `scale_`, on the component, in the rows
        that were fitted. For a linear model that is PCA's `components_`. A categorical column has
        no sign: it gets the root of the sum of its indicators' squared slopes.
        """
        self._check_fitted()
        slopes = explain.loadings(self._model, self.n_components_)
        schema = self._model.schema
        if schema is None:
            return slopes
        return self._by_column(slopes, if_categorical=np.sqrt(schema.totals(np.square(slopes))))

    @property
    def components_(self) -> np.ndarray:
        """`[n_components_, n_features]`: PCA's axes, for `(X - mean_) / scale_`.

        Raises:
            AttributeError: The model is not linear, or has categories. See `loadings_`.
        """
        self._check_has_axes("components_")
        return self.loadings_

    def get_covariance(self) -> np.ndarray:
        """Probabilistic PCA's covariance of `X / scale_`, as in `PCA`.

        Returns:
            `[n_features, n_features]`.

        Raises:
            AttributeError: The model is not linear, or has categories.
        """
        self._check_has_axes("get_covariance")
        axes = self.components_
        variances = np.maximum(self.explained_variance_ - self.noise_variance_, 0)
        return np.asarray(axes.T * variances @ axes + self.noise_variance_ * np.eye(axes.shape[1]))

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`, as in `PCA`.

        Returns:
            `[n_features, n_features]`.

        Raises:
            AttributeError: The model is not linear, or has categories.
        """
        self._check_has_axes("get_precision")
        return np.linalg.inv(self.get_covariance())

    def _check_has_axes(self, attribute: str) -> None:
        self._check_fitted()
        if not self._model.linear:
            component = "a curved coordinate"
        elif self._categorical_columns:
            component = "a mix of numbers and categories"
        else:
            return
        raise AttributeError(
            f"This NeuralPCA has no {attribute}: each component is {component}, and no direction "
            "among the columns. See loadings_ for how the columns change with it, or change it and "
            "call inverse_transform."
        )

    # The density

    def score_samples(self, X: UserData) -> np.ndarray:
        """The log-density of each row. It does not depend on `n_components_`.

        Args:
            X: `[rows, n_features]`, or images. Missing values are integrated out.

        Returns:
            `[rows]`, in nats. It is finite for any finite row.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> model = NeuralPCA(max_steps=0, random_state=0).fit(load_iris().data)
            >>> typical, unusual = model.score_samples([[5.8, 3.0, 3.8, 1.2], [5.8, 3.0, 3.8, 2.4]])
            >>> bool(typical > unusual + 10)
            True
        """
        x = self._rows(X)
        return self._apply(self._model.log_prob, x)

    def score(self, X: UserData, y: object = None) -> float:
        """The mean of `score_samples`. To choose `n_components`, use `tfnpca.rank_score`.

        Args:
            X: `[rows, n_features]`, or images.
            y: Ignored.

        Returns:
            The mean log-density, in nats for each row.
        """
        return float(np.mean(self.score_samples(X)))

    def sample(
        self,
        n_samples: int = 1,
        *,
        random_state: RandomState = None,
        temperature: float = 1.0,
        snap: bool | None = None,
        given: Mapping[Name, Category] | None = None,
    ) -> UserData:
        """Draws new rows from the density.

        Args:
            n_samples: How many.
            random_state: It defaults to the estimator's.
            temperature: Below 1 gives more typical rows, and above it more varied ones.
            snap: Whether to give valid rows: within each column's range, on its grid, with its
                share of zeros, and in a DataFrame with the fitted one's types. False gives the
                density's own draws. The default is True for a table, and False for images.
            given: A value for some columns of a table, by name or position. The other columns
                are drawn given these.

        Returns:
            `[n_samples, n_features]`, or images.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> table = load_iris(as_frame=True).data
            >>> model = NeuralPCA(max_steps=0, random_state=0).fit(table)
            >>> new = model.sample(3, given={"petal length (cm)": 6.0})
            >>> new.shape, new["petal length (cm)"].tolist()
            ((3, 4), [6.0, 6.0, 6.0])
        """
        self._check_fitted()
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        check_scalar(temperature, "temperature", numbers.Real)
        seed = draw_seed(self.random_state if random_state is None else random_state)
        cells = given_cells(self._model, {} if given is None else given, self._data_info.columns)
        snap = self._model.snaps_by_default if snap is None else bool(snap)
        chunks = self._model.samples(n_samples, seed, temperature, snap=snap, given=cells)
        x = np.concatenate(list(chunks), dtype=self._dtype)
        return self._as_table(x, with_dtypes=snap)

    def impute(self, X: UserData) -> UserData:
        """Replaces each missing value by its expected value, given the rest of its row.

        A number stays within its column's range, and among integers it is rounded. A missing
        category becomes the likeliest one. It works even if the fit had no missing values.

        Args:
            X: `[rows, n_features]`, or images, with NaN, None or null for a missing value.

        Returns:
            A copy of `X`, in which all other values, columns and types are as they were.

        Example:
            >>> import numpy as np
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> model = NeuralPCA(max_steps=0, random_state=0).fit(load_iris().data)
            >>> model.impute([[5.8, 3.0, 3.8, np.nan]]).round(1)
            array([[5.8, 3. , 3.8, 1.2]])
        """
        x = self._rows(X, allow_missing=True)
        imputed = self._apply(self._model.impute, x)
        has_left_out = table_inputs.may_have_left_out_columns(X, self._data_info)
        if not (is_dataframe(X) or self._categorical_columns or has_left_out):
            return imputed
        table = UserTable.of(X)
        positions = table_inputs.model_positions(self, table, self._data_info)
        return with_imputed(table, positions, imputed, np.isnan(dense(x)), self._model.schema)

    # Anomalies

    def p_values(self, X: UserData) -> np.ndarray:
        """For each row, the share of normal rows whose density is as low.

        It is calibrated on rows that the density was not fitted to, so `p < 0.01` flags about 1%
        of new rows that are like the fitted ones. The fitted rows themselves look too normal
        here: `held_out_p_values_` has theirs.

        Args:
            X: `[rows, n_features]`, or images. A missing value makes no row look anomalous.

        Returns:
            `[rows]`, from 0 to 1.

        Raises:
            ValueError: The model has no held-out scores to compare with. Call `calibrate`.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> model = NeuralPCA(max_steps=0, random_state=0).fit(load_iris().data)
            >>> model.p_values([[5.8, 3.0, 3.8, 1.2], [5.8, 3.0, 3.8, 2.4]]) < 0.01
            array([False,  True])
        """
        x = self._rows(X)
        return self._apply(self._model.p_values, x)

    def calibrate(self, X: UserData) -> Self:
        """Resets `p_values`, so that `p < 0.01` flags about 1% of rows like those of `X`.

        The components and the density stay as they are, so nothing is trained, and TensorFlow is
        not needed. `save`, a pickle and `export_onnx` keep the result, which holds no row of `X`.

        Args:
            X: `[rows, n_features]`, or images: normal rows that the model was not fitted on, such
                as a later stretch of a process. With fewer than 100 there is a `DataWarning`.

        Returns:
            This estimator.

        Raises:
            ValueError: There are fewer than 20 rows.

        Example:
            >>> import numpy as np
            >>> from tfnpca import NeuralPCA
            >>> fitted, later = np.random.default_rng(0).normal(size=(2, 1000, 3))
            >>> model = NeuralPCA(max_steps=0).fit(fitted).calibrate(2 * later)
            >>> float(np.mean(model.p_values(2 * later) < 0.01).round(2))
            0.01
        """
        x = self._rows(X)
        count = x.shape[0]
        if count < _FEWEST_CALIBRATION_ROWS:
            raise InputError(
                f"calibrate needs at least {_FEWEST_CALIBRATION_ROWS} rows, got {count}."
            )
        if count < _ENOUGH_CALIBRATION_ROWS:
            warnings.warn(
                f"With {count} rows, p-values below {1 / (count + 1):.2g} are extrapolated, so a "
                "limit of 0.01 may not hold its rate. Calibrate on more rows.",
                DataWarning,
                stacklevel=2,
            )
        self._model = self._model.calibrated(self._apply(self._model.scores, x))
        return self

    def contributions(self, X: UserData) -> UserData:
        """How surprising each value is, given the rest of its row.

        Read it as a squared number of standard deviations from the expected value: about 1 is
        normal, and above 9 is rare.

        Args:
            X: `[rows, n_features]`, or images.

        Returns:
            `[rows, n_features]`, with 0 for a missing value. After
                `set_output(transform="pandas")` it is a DataFrame, with the columns' names and
                the index of `X`. `"polars"` works too.

        Example:
            >>> from sklearn.datasets import load_iris
            >>> from tfnpca import NeuralPCA
            >>> model = NeuralPCA(max_steps=0, random_state=0).fit(load_iris().data)
            >>> int(model.contributions([[5.8, 3.0, 3.8, 2.4]]).argmax())
            3
        """
        x = self._rows(X)
        result = self._apply(lambda chunk: self._model.contributions(chunk).surprise, x)
        adapter = _get_container_adapter("transform", self)  # follows `set_output`
        if adapter is None:
            return result
        names = self._column_names
        if adapter.container_lib != "pandas":  # only pandas has names that are not text
            names = list(map(str, names))
        return adapter.create_container(result, X, names)

    # The model as TensorFlow's objects

    @property
    def bijector_(self) -> "tfp.bijectors.Bijector":
        """A TFP bijector from all the unwhitened components to the data.

        Its `forward` decodes and its `inverse` encodes. On the data's side, a categorical column
        is its indicators.
        """
        return self.distribution_.bijector

    @property
    def distribution_(self) -> "tfp.distributions.TransformedDistribution":
        """The density of the data, as a TFP distribution in the dtype that was fitted.

        Its events have the shape of a row, in which a categorical column is its indicators.
        """
        self._check_fitted()
        if self._tfp_layers is None:
            self._tfp_layers = deferred.distribution.copy_layers(self._model)
        return deferred.distribution.distribution(
            self._model.on_indicators, self._tfp_layers, self._dtype
        )

    @property
    def flow_(self) -> "NeuralPCAFlow":
        """The Keras model of an image's density or of a chosen `flow`, in the data's units.

        Its variables are copies: changing them does not change `transform` or `score_samples`.
        Only a custom flow that cannot be copied, as in a loaded model, is shared.

        Raises:
            AttributeError: The density is no normalizing flow, as for a table with `flow="auto"`.
        """
        self._check_fitted()
        settings = self._summary.identity
        is_chosen_flow = settings["recipe"] != "default" or settings["flow"] != "auto"
        if not is_chosen_flow and not isinstance(self._model.density, FlowDensity):
            raise AttributeError(
                "This NeuralPCA has no flow_, since its density is no normalizing flow. Fit it "
                'with flow="spline", or see distribution_ and bijector_.'
            )
        if self._keras_flow is None:
            self._keras_flow = deferred.keras_flow.keras_flow(self._model, settings["variant"])
        return self._keras_flow

    # Between the user's table and the model's rows

    def _rows(self, X: UserData, *, allow_missing: bool = False) -> Floats:
        """`X`, checked, as the floats that the model takes, with a code for each category."""
        self._check_fitted()
        allow_missing = allow_missing or self._allows_missing
        schema = self._model.schema
        if schema and schema.categorical:
            return table_inputs.check_rows_with_categories(
                self, X, schema, self._data_info, allow_missing=allow_missing
            )
        if table_inputs.may_have_left_out_columns(X, self._data_info):
            X = table_inputs.model_columns(self, X, self._data_info).native
        return check_rows(self, X, self._shape, self._data_info, allow_missing=allow_missing)

    def _as_table(self, x: np.ndarray, *, with_dtypes: bool) -> UserData:
        """The model's rows with their categories and, if asked, the fitted DataFrame's types."""
        dtypes = self._data_info.dtypes if with_dtypes else []
        if not dtypes and not self._categorical_columns:
            return x
        names = getattr(self, "feature_names_in_", None)
        return as_table(x, self._model.schema, names, dtypes, self._data_info.library or "pandas")

    def _by_column(self, values: np.ndarray, if_categorical: float | np.ndarray) -> np.ndarray:
        """`[..., columns]` from `[..., features]`, with a given value for categorical columns."""
        schema = self._model.schema
        if schema is None:
            return values
        is_categorical = schema.is_indicator[schema.starts]
        return np.where(is_categorical, if_categorical, values[..., schema.starts])

    @property
    def _categorical_columns(self) -> tuple[CategoricalColumn, ...]:
        return self._model.schema.categorical if self._model.schema else ()

    @property
    def _column_names(self) -> list[Name]:
        """Those of the fitted DataFrame or file, or else `column_1` and so on."""
        names = self._data_info.columns or self._data_info.numbered_columns
        return list(names or unnamed(self.n_features_in_))

    @property
    def _width(self) -> int:
        return self._model.scaler.features

    @property
    def _truncation(self) -> Truncation:
        return Truncation(self.n_components_, self._spread if self.whiten else None)

    def _encode(self, x: Floats, count: int) -> np.ndarray:
        model = shortcut(self._model, count)
        truncation = replace(self._truncation, count=count)
        return in_chunks(partial(truncation.transform, model), x, model.row_cost)

    def _errors(self, x: Floats) -> np.ndarray:
        """`reconstruction_error` of checked rows."""
        errors = partial(explain.reconstruction_error, self._model, count=self.n_components_)
        return self._apply(errors, x)

    # Saving, loading and pickling

    def _export(self, folder: Path, extras: Manifest) -> None:
        extras = extras | {"record": vars(self._summary), "dtype": self._dtype}
        deferred.saved_model.export(self._model, folder, extras, self._truncation)

    @classmethod
    def _restore(cls, manifest: Manifest, arrays: Arrays, user_flow: object = None) -> Self:
        """From a saved folder's contents. `user_flow` is the graph of the user's own bijector."""
        model = assemble(manifest, arrays, user_flow)
        estimator = cls(**persistence.saved_parameters(manifest, model.schema))
        estimator._restore_columns(manifest)
        dtype = manifest.get("dtype", working_dtype(model.scaler.shape))
        estimator._set_model(model, FitSummary(**manifest["record"]), dtype)
        return estimator

    def __getstate__(self) -> State:
        state = super().__getstate__()
        state.pop("_tfp_layers", None)
        state.pop("_keras_flow", None)
        if "_model" in state:
            state["_model"] = persistence.pack_model(self._model)
            state["_summary"] = vars(self._summary)
        return state

    def __setstate__(self, state: State) -> None:
        defaults = vars(type(self)())  # an older pickle lacks the newer parameters
        state = defaults | upgrade_state(state)
        if "_model" in state:
            model, summary = persistence.unpack_model(state["_model"], state["_summary"])
            state |= {"_model": model, "_summary": summary}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_missing
        return tags
