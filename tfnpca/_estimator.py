"""`NeuralPCA`, the scikit-learn estimator."""

import numbers
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from tfnpca._compiled import FlowGraphs, suits_xla
from tfnpca._config import FLOWS, make_config
from tfnpca._errors import InputError
from tfnpca._export import assemble, dismantle, export
from tfnpca._fitting.loop import Record, fit
from tfnpca._fitting.monitor import ProgressMonitor
from tfnpca._flows.custom import CustomFlow, RestoredFlow
from tfnpca._manifest import Manifest
from tfnpca._model import Model
from tfnpca._rows import Rows
from tfnpca._transformer import Transformer, check_count, check_positive, draw_seed

_COMPILE_FROM = 2_000_000  # values; for fewer, compiling costs more than it saves


class NeuralPCA(Transformer):
    """Nonlinear PCA that inverts exactly and has a density. It stands in for scikit-learn's `PCA`.

    Training starts at linear PCA, and keeps a later state only if it is clearly better on held-out
    rows. With fewer than 100 rows, or fewer rows than columns, the default is not to train.

    Args:
        n_components: How many components `transform` gives, and training concentrates on. None
            gives all. A share such as 0.95 picks the fewest that explain that much, and `"mle"`
            takes linear PCA's estimate.
        whiten: Whether `transform` scales each component to unit variance.
        standardize: Whether to weigh the columns equally, as PCA of the correlation matrix does.
        flow: `"spline"`, `"ffjord"`, or a TFP bijector on vectors whose `inverse` maps
            standardised data to latent. A copy of it is trained.
        max_steps: The training steps. None adapts them to the data, and 0 is linear PCA.
        batch_size: None adapts it to the data.
        learning_rate: Adam's peak rate. None takes the recipe's.
        random_state: An integer or a NumPy generator makes the fit and `sample` repeatable.
        verbose: Whether to show progress on standard error.
        copy: Accepted as in `PCA`. The input is never changed.
        svd_solver: Accepted as in `PCA`. The decomposition is always exact.

    Attributes:
        mean_: The columns' means.
        n_components_: The number of components that `transform` gives.
        explained_variance_: The variance of each component, descending.
        explained_variance_ratio_: The share of the squared error that each component removes.
        held_out_errors_: Maps k to the mean squared error on the validation rows.
        held_out_linear_errors_: The same for linear PCA.
        n_steps_: The training step that was kept; 0 means that the model is linear PCA.

    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> NeuralPCA(n_components=2, random_state=0).fit_transform(X).shape
    (50, 2)
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        flow: str | tfp.bijectors.Bijector = "spline",
        max_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        random_state: Any = None,
        verbose: int = 0,
        copy: bool = True,
        svd_solver: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.standardize = standardize
        self.flow = flow
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.verbose = verbose
        self.copy = copy
        self.svd_solver = svd_solver

    def _wanted_components(self, x: np.ndarray) -> int | None:
        """The number of components, where it is known before training."""
        wanted = self.n_components
        if isinstance(wanted, str) and wanted == "mle":
            return max(1, int(PCA("mle").fit(x).n_components_))
        if isinstance(wanted, numbers.Integral) and not isinstance(wanted, bool):
            if 1 <= int(wanted) <= x.shape[1]:
                return int(wanted)
        elif wanted is None or (isinstance(wanted, numbers.Real) and 0 < float(wanted) < 1):
            return None
        raise InputError(
            f"n_components must be None, an integer from 1 to n_features={x.shape[1]}, a share "
            f"between 0 and 1, or 'mle'; got {wanted!r}."
        )

    def fit(self, X: Any, y: Any = None) -> "NeuralPCA":
        """Fits the model to `X`, `[rows, features]`. `y` is never read."""
        check_count("max_steps", self.max_steps, 0, optional=True)
        check_count("batch_size", self.batch_size, 1, optional=True)
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
        custom = self.flow if isinstance(self.flow, tfp.bijectors.Bijector) else None
        if custom is None and self.flow not in FLOWS:
            raise InputError(f"flow must be one of {FLOWS} or a TFP bijector, got {self.flow!r}.")
        x = self._rows_to_fit(X)
        config = make_config(
            x.shape[1:],
            len(x),
            flow=self.flow if custom is None else "custom",
            components=self._wanted_components(x),
            seed=draw_seed(self.random_state),
            standardize=bool(self.standardize),
            steps=None if self.max_steps is None else int(self.max_steps),
            batch_size=None if self.batch_size is None else int(self.batch_size),
            learning_rate=None if self.learning_rate is None else float(self.learning_rate),
        )
        monitor = ProgressMonitor() if self.verbose else None
        result = fit(Rows.of(x), config, custom=custom, monitor=monitor)
        flow = result.model.flow if result.model.config.architecture == "custom" else None
        self._adopt(assemble(*dismantle(result.model), flow), result.record, x.dtype.name)
        return self

    def _adopt(self, model: Model, record: Record, dtype: str) -> None:
        self._model, self._record, self._dtype = model, record, dtype
        self._compiled: list[Model] = []  # filled on first use
        linear = model.config.architecture == "identity"
        ratios = record.explained_shares(linear)
        count = model.config.components or model.frame.features
        if isinstance(self.n_components, float | np.floating):
            count = min(
                count, 1 + int(np.searchsorted(np.cumsum(ratios), self.n_components, "right"))
            )
        variances = np.array(record.eigenvalues) if linear else model.block.base_scale**2
        variances = variances * record.rows / (record.rows - 1)
        self.n_components_, self.n_samples_, self.n_steps_ = count, record.rows, record.kept_step
        self.mean_ = np.array(record.mean)
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = ratios[:count]
        self.singular_values_ = np.sqrt(variances[:count] * (record.rows - 1))
        rest = variances[count : min(record.rows, len(variances))]
        self.noise_variance_ = float(rest.mean()) if len(rest) else 0.0
        self.held_out_errors_ = dict(zip(record.ks, record.errors, strict=True))
        self.held_out_linear_errors_ = dict(zip(record.ks, record.linear_errors, strict=True))
        # A component with no variance would blow up, so it is left at the scale of its noise.
        real = variances > 1e-9 * model.block.base_scale**2
        self._spread = np.where(real, np.sqrt(variances), model.block.base_scale)

    @property
    def components_(self) -> np.ndarray:
        """Raises `AttributeError`: the components of a nonlinear model are not directions."""
        raise AttributeError(
            "NeuralPCA has no components_: each component is a curved coordinate, whose direction "
            "differs from point to point. To see what one does, change it and call "
            "inverse_transform."
        )

    @property
    def bijector_(self) -> tfp.bijectors.Bijector:
        """From all the unwhitened components to the data; its `inverse` encodes."""
        check_is_fitted(self)
        return self._model.bijector(tf.as_dtype(self._dtype))

    @property
    def distribution_(self) -> tfp.distributions.TransformedDistribution:
        """The density of the data, in the dtype that it was fitted on."""
        check_is_fitted(self)
        return self._model.distribution(tf.as_dtype(self._dtype))

    def _apply(self, method: Callable[[Model, tf.Tensor], tf.Tensor], x: np.ndarray) -> np.ndarray:
        model = self._model
        features, xla = model.frame.features, suits_xla(model.config)
        if model.flow.weights and len(x) * features >= _COMPILE_FROM:
            if not self._compiled:
                run = FlowGraphs(model.flow, features).blockwise(features, xla=xla)
                self._compiled.append(model.running(run))
            model = self._compiled[0]
        size = max(256, 2**20 // features)
        chunks = (tf.constant(x[i : i + size], tf.float64) for i in range(0, len(x), size))
        return np.concatenate([method(model, chunk).numpy() for chunk in chunks], dtype=x.dtype)

    def transform(self, X: Any) -> np.ndarray:
        """The leading `n_components_` components of each row."""
        x, count = self._rows(X), self.n_components_
        scale = self._spread[:count] if self.whiten else 1.0
        return self._apply(lambda model, x: model.encode(x)[:, :count] / scale, x)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The data for any number of leading components. With all of them it is exact."""
        check_is_fitted(self)
        z = self._codes(X, self._model.frame.features)
        scale = self._spread[: z.shape[1]] if self.whiten else 1.0
        return self._apply(lambda model, z: model.decode(z * scale), z)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-density of each row, in nats. It uses all the components."""
        return self._apply(Model.log_prob, self._rows(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(np.mean(self.score_samples(X)))

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> np.ndarray:
        """New rows from the density. `random_state` defaults to the estimator's."""
        check_is_fitted(self)
        check_count("n_samples", n_samples, 1)
        rng = np.random.default_rng(
            draw_seed(self.random_state if random_state is None else random_state)
        )
        scale = self._model.block.base_scale
        codes = scale * rng.standard_normal((n_samples, len(scale)))
        return self._apply(Model.decode, codes.astype(self._dtype))

    def _export(self, folder: Path, extras: Manifest) -> None:
        export(self._model, folder, extras | {"record": asdict(self._record), "dtype": self._dtype})

    @classmethod
    def _restore(cls, manifest: Manifest, model: Model) -> "NeuralPCA":
        asked = manifest["record"]["identity"]
        from_command = {
            "n_components": asked["components"],
            "standardize": asked["standardize"],
            "flow": "ffjord" if asked["architecture"] == "continuous" else "spline",
            "random_state": asked["seed"],
        }
        estimator = cls(**manifest.get("parameters", from_command))
        estimator._restore_origin(manifest)
        dtype = manifest.get("dtype", "float32" if len(manifest["shape"]) == 3 else "float64")
        estimator._adopt(model, Record(**manifest["record"]), dtype)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            flow = self._model.flow
            if isinstance(flow, RestoredFlow):
                raise TypeError("A loaded model with a custom flow cannot be pickled. Use save.")
            custom = flow.bijector if isinstance(flow, CustomFlow) else None
            state |= {"_model": (*dismantle(self._model), custom), "_compiled": []}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            description, arrays, custom = state["_model"]
            flow = None if custom is None else CustomFlow(custom, description["shape"][0])
            state = state | {"_model": assemble(description, arrays, flow)}
        super().__setstate__(state)
