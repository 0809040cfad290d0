"""`NeuralPCA`, the scikit-learn estimator."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.validation import check_is_fitted, check_scalar

from tfnpca._columns.schema import Schema
from tfnpca._components.settings import FLOWS, FitSettings
from tfnpca._components.summary import FitSummary
from tfnpca._core import deferred
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, in_chunks, working_dtype
from tfnpca._estimators.base import BOOLEAN, COUNT, POSITIVE, SEED, SHARE, WHOLE, draw_seed
from tfnpca._estimators.explaining import Explaining
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._model.given import given_cells
from tfnpca._model.model import Model
from tfnpca._model.pipeline import fit_model, fitter_for
from tfnpca._model.shortcut import shortcut
from tfnpca._model.truncation import Truncation
from tfnpca._saving.description import Arrays, assemble, dismantle, interpreting
from tfnpca._saving.legacy.estimator_state import upgrade_state
from tfnpca._saving.legacy.migration import upgrade
from tfnpca._saving.legacy.model import LegacyModel
from tfnpca._saving.manifest import Manifest
from tfnpca._training.monitor import Monitor, ProgressMonitor
from tfnpca._training.run import Run
from tfnpca._training.warm_start import WarmStart


class NeuralPCA(Explaining):
    """Nonlinear PCA that inverts exactly and has a density. It stands in for scikit-learn's `PCA`.

    Training starts at linear PCA. If held-out rows show no gain, the components stay PCA's, and a
    `LinearFallbackWarning` says why. It takes tables, and images with a channel axis.

    Args:
        n_components: How many components `transform` gives, and training concentrates on. None
            gives all. A share such as 0.95 picks the fewest that explain that much, and `"mle"`
            takes linear PCA's estimate.
        whiten: Whether `transform` scales each component to unit variance.
        standardize: Whether to weigh the columns equally, as PCA of the correlation matrix does.
        missing: `"impute"` accepts NaN: rows with gaps train, and every method takes them.
        categorical: `"auto"` takes a DataFrame's text, boolean and categorical columns as labels,
            and a list those with these names or positions. The numbers are then standardised.
            `"auto"` leaves out identifiers, counters, dates and free text.
        flow: `"auto"` takes the best model for the data. `"spline"`, `"ffjord"` or a TFP bijector
            trains a `NeuralPCAFlow` around that flow. A bijector is on vectors, its `inverse` maps
            standardised data to latent, and a copy of it is trained.
        n_neighbors: With a number such as 10, the leading components keep that many neighbours
            together, which makes a better map of clusters.
        max_steps: The most training steps. None adapts them to the data. 0 is PCA and a Gaussian.
        batch_size: None adapts it to the data.
        learning_rate: Adam's peak rate. None takes the recipe's.
        warm_start: Whether `fit` goes on from the present model, so that each component keeps its
            place and its sign. Give it all the rows that the model should describe.
        random_state: An integer or a NumPy generator makes the fit and `sample` repeatable.
        verbose: Whether to show progress on standard error.
        copy: Accepted as in `PCA`. The input is never changed.
        svd_solver: Accepted as in `PCA`, like `tol`, `iterated_power`, `n_oversamples` and
            `power_iteration_normalizer`. The table's size chooses the decomposition.

    Attributes:
        mean_: The columns' means; NaN for labels.
        scale_: What `standardize` divides them by.
        loadings_: How each column changes with each component.
        n_components_: The number of components that `transform` gives.
        explained_variance_: The variance of each component, descending.
        explained_variance_ratio_: The share of the squared error that each component removes.
        held_out_errors_: Maps k to the mean squared error on the validation rows.
        held_out_linear_errors_: The same for linear PCA.
        held_out_p_values_: For each row of the fitted table, its p-value under a density that was
            fitted without it. Use it to find outliers there. `save` leaves it out.
        n_steps_: The training steps that led to the model; 0 means that the model is linear PCA.

    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> NeuralPCA(n_components=2, random_state=0).fit_transform(X).shape
    (50, 2)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [COUNT, SHARE, StrOptions({"mle"}), None],
        "whiten": BOOLEAN,
        "standardize": BOOLEAN,
        "warm_start": BOOLEAN,
        "missing": [StrOptions({"impute"}), None],
        "categorical": [StrOptions({"auto"}), "array-like", None],
        "flow": [StrOptions(set(FLOWS)), HasMethods("inverse_log_det_jacobian")],
        "n_neighbors": [COUNT, None],
        "max_steps": [WHOLE, None],
        "batch_size": [COUNT, None],
        "learning_rate": [POSITIVE, None],
        "random_state": SEED,
    }
    _model: Model
    _earlier: "NeuralPCA | None" = None  # during a warm start

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        missing: str | None = None,
        categorical: Any = None,
        flow: Any = "auto",
        n_neighbors: int | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        warm_start: bool = False,
        random_state: Any = None,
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

    def _wanted_components(self, rows: Rows, columns: Schema | None) -> int | None:
        """The number of components, where it is known before training."""
        wanted, most = (
            self.n_components,
            len(columns.feature_columns) if columns else self.n_features_in_,
        )
        if wanted == "mle":
            if columns:
                raise InputError(
                    'n_components="mle" takes no gaps or labels. Give a number or a share.'
                )
            x = scale(rows.take().reshape(len(rows), -1), with_std=bool(self.standardize))
            return max(1, int(PCA("mle").fit(x).n_components_))
        if not isinstance(wanted, numbers.Integral):
            return None
        if int(wanted) > most:
            raise InputError(f"n_components={wanted} is more than n_features={most}.")
        return int(wanted)

    def _fit_rows(self, rows: Rows, columns: Schema | None = None) -> None:

        own = None if isinstance(self.flow, str) else self.flow
        settings = FitSettings(
            flow=self.flow if own is None else "custom",
            seed=draw_seed(self.random_state),
            standardize=bool(self.standardize),
            components=self._wanted_components(rows, columns),
            steps=None if self.max_steps is None else int(self.max_steps),
            batch_size=self.batch_size and int(self.batch_size),
            learning_rate=self.learning_rate and float(self.learning_rate),
            neighbors=self.n_neighbors and int(self.n_neighbors),
            warm_start=self._earlier is not None,
        )
        fitter = fitter_for(settings, rows, columns, own)
        monitor = ProgressMonitor() if self.verbose else Monitor()
        run = Run(
            settings.identity(rows),
            monitor=monitor,
            columns=self._data_info.columns,
            warm_start=self._warm_start(settings, columns),
        )
        result = fit_model(fitter, rows, columns, run)
        self._adopt(result.model, result.summary, np.result_type(rows.array.dtype, "f4").name)
        if len(rows.shape) == 1 and result.model.is_calibrated:
            self.held_out_p_values_ = result.held_out_p_values(rows.array)

    def _unfitted(self) -> Self:
        fresh = super()._unfitted()
        if self.warm_start and hasattr(self, "_model"):
            fresh._earlier = self
        return fresh

    def _warm_start(self, settings: FitSettings, columns: Schema | None) -> WarmStart | None:
        """The model to go on from, which must be of the same columns and the same kind."""
        earlier = self.__dict__.pop("_earlier", None)
        if earlier is None:
            return None
        if isinstance(earlier._model, LegacyModel):
            raise InputError("A model of an earlier release takes no warm_start. Fit it afresh.")
        asked = earlier._summary.identity
        same = {
            "columns": (earlier._shape, earlier._data_info.columns)
            == (self._shape, self._data_info.columns),
            "n_components": asked["components"] == settings.components,
            "n_neighbors": bool(asked["neighbors"]) == bool(settings.neighbors),
            "flow": (asked["recipe"], asked["flow"]) == (settings.recipe, settings.flow),
            "standardize": asked["standardize"] == settings.standardize,
        }
        if changed := [name for name, is_same in same.items() if not is_same]:
            raise InputError(
                f"warm_start needs the same {' and '.join(changed)} as the model's. "
                "To change that, fit with warm_start=False."
            )
        plain = Schema(self.n_features_in_)
        before = (earlier._model.schema or plain).feature_names(None)
        return WarmStart.of(earlier._model, before, (columns or plain).feature_names(None))

    def _adopt(self, model: Model, record: FitSummary, dtype: str) -> None:
        self._model, self._summary, self._dtype = model, record, dtype
        self._variables: list[Any] = []  # of the TFP objects, made on first use
        self._flows: list[Any] = []  # likewise
        ratios, variances = record.explained_shares(model.linear), np.array(record.variances)
        count = record.identity["components"] or model.scaler.features
        if isinstance(self.n_components, float | np.floating):
            enough = np.searchsorted(np.cumsum(ratios), self.n_components, "right")
            count = min(count, 1 + int(enough))
        variances = variances * record.rows / (record.rows - 1)
        self.n_components_, self.n_samples_, self.n_steps_ = count, record.rows, record.kept_step
        self.mean_ = np.array(record.mean)
        if columns := model.schema:
            self.mean_ = np.where(columns.is_indicator, np.nan, self.mean_)[columns.starts]
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = ratios[:count]
        self.singular_values_ = np.sqrt(variances[:count] * (record.rows - 1))
        rest = variances[count : min(record.rows, len(variances))]
        self.noise_variance_ = float(rest.mean()) if len(rest) else 0.0
        self.held_out_errors_ = dict(zip(record.ks, record.errors, strict=True))
        self.held_out_linear_errors_ = dict(zip(record.ks, record.linear_errors, strict=True))
        # A component with no variance would blow up, so it is left at the scale of its noise.
        real = variances > 1e-9 * model.spread**2
        self._spread = np.where(real, np.sqrt(variances), model.spread)

    @property
    def bijector_(self) -> Any:
        """A TFP bijector from all the unwhitened components to the data; its `inverse` encodes."""
        return self.distribution_.bijector

    @property
    def distribution_(self) -> Any:
        """The density of the data as a `TransformedDistribution`, in the dtype that was fitted."""
        check_is_fitted(self)
        self._variables[:] = self._variables or [deferred.distribution.layer_variables(self._model)]
        return deferred.distribution.distribution(
            self._model.plain, self._variables[0], self._dtype
        )

    @property
    def flow_(self) -> Any:
        """The `NeuralPCAFlow` of an image's density or of a chosen flow, in the data's units.

        Its variables are copies: changing them does not change `transform` or `score_samples`.
        """
        check_is_fitted(self)
        asked = self._summary.identity
        is_chosen = (asked["recipe"], asked["flow"]) != ("default", "auto")
        if not is_chosen and not isinstance(self._model.density, FlowDensity):
            raise AttributeError(
                "This NeuralPCA has no flow_, since its density is no normalizing flow. Fit it "
                'with flow="spline", or see distribution_ and bijector_.'
            )
        if not self._flows:
            self._flows.append(deferred.keras_flow.keras_flow(self._model, asked["variant"]))
        return self._flows[0]

    @property
    def _width(self) -> int:
        return self._model.scaler.features

    @property
    def _truncation(self) -> Truncation:
        return Truncation(self.n_components_, self._spread if self.whiten else None)

    def _encode(self, x: np.ndarray, count: int) -> np.ndarray:
        model = shortcut(self._model, count)
        return in_chunks(
            partial(replace(self._truncation, count=count).transform, model), x, model.row_cost
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row, in nats. It uses all the components, and known cells."""
        x = self._rows(X)
        return self._apply(self._model.log_prob, x)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(np.mean(self.score_samples(X)))

    def sample(
        self,
        n_samples: int = 1,
        *,
        random_state: Any = None,
        temperature: float = 1.0,
        snap: bool | None = None,
        given: Mapping[Any, Any] | None = None,
    ) -> Any:
        """New rows from the density.

        Args:
            n_samples: How many.
            random_state: It defaults to the estimator's.
            temperature: Below 1 gives more typical rows, and above it more varied ones.
            snap: Whether to give valid rows: within each column's range, on its grid, with its
                share of zeros, and in a DataFrame with the fitted one's types. False gives the
                density's own draws. The default is True for a table, and False for images.
            given: A value for some columns, by name or position. The others are drawn given these.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", numbers.Integral, min_val=1)
        check_scalar(temperature, "temperature", numbers.Real)
        seed = draw_seed(self.random_state if random_state is None else random_state)
        cells = given_cells(self._model, {} if given is None else given, self._data_info.columns)
        chunks = list(self._model.samples(n_samples, seed, temperature, snap=snap, given=cells))
        typed = self._model.snaps_by_default if snap is None else bool(snap)
        return self._as_table(np.concatenate(chunks, dtype=self._dtype), typed=typed)

    def _export(self, folder: Path, extras: Manifest) -> None:
        extras = extras | {"record": vars(self._summary), "dtype": self._dtype}
        deferred.saved_model.export(self._model, folder, extras, self._truncation)

    @classmethod
    def _restore(cls, manifest: Manifest, arrays: Arrays, flow: Any = None) -> "NeuralPCA":
        model, asked = assemble(manifest, arrays, flow), manifest["record"]["identity"]
        from_command = {"n_components": asked["components"], "random_state": asked["seed"]}
        from_command |= {name: asked[name] for name in ("standardize", "flow")}
        from_command["n_neighbors"] = asked.get("neighbors")
        if columns := model.schema:
            from_command["missing"] = "impute" if columns.allows_missing else None
            from_command["categorical"] = [one.column for one in columns.categorical] or None
        estimator = cls(**manifest.get("parameters", from_command))
        estimator._restore_origin(manifest)
        dtype = manifest.get("dtype", working_dtype(model.scaler.shape))
        estimator._adopt(model, FitSummary(**manifest["record"]), dtype)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" not in state:
            return state
        first, bijector = self._model.layers[0], None
        if (
            isinstance(first, UserFlow)
            and (bijector := getattr(first.flow, "bijector", None)) is None
        ):
            raise TypeError("A loaded model with a custom flow cannot be pickled. Use save.")
        packed = {"_model": (*dismantle(self._model), bijector), "_summary": vars(self._summary)}
        return state | packed | {"_variables": [], "_flows": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_state(state)
        if "_model" in state:
            (description, arrays, flow), record = state["_model"], state["_summary"]
            description, arrays = upgrade(description | {"record": record}, arrays)
            if flow is not None:
                flow = deferred.to_layers.BijectorAdapter(flow, arrays["spread"].shape)
            with interpreting():
                state = state | {"_model": assemble(description, arrays, flow), "_variables": []}
                state["_flows"] = []
                state["_summary"] = FitSummary(**description["record"])
        super().__setstate__(vars(type(self)()) | state)  # older pickles lack newer parameters
