"""`PCAAutoencoder`, the scikit-learn estimator.

The training itself is in `tfnpca._components.linear_autoencoder.descent`.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from tfnpca._columns.dataframes import UserData
from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core import deferred
from tfnpca._core.errors import InputError, note
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import orient
from tfnpca._estimators import parameters
from tfnpca._estimators.base import Transformer
from tfnpca._estimators.inputs import check_components, check_training_rows
from tfnpca._estimators.parameters import RandomState, draw_seed
from tfnpca._saving.description import Arrays
from tfnpca._saving.legacy.estimator_state import State, upgrade_state
from tfnpca._saving.manifest import Manifest

if TYPE_CHECKING:  # applying a model must not import TensorFlow
    from tfnpca._components.linear_autoencoder.descent import Descent
    from tfnpca._components.linear_autoencoder.network import LinearAutoencoder

_SAVED_ARRAYS = (
    "components_",
    "decoder_",
    "mean_",
    "scale_",
    "loss_curve_",
    "explained_variance_",
    "explained_variance_ratio_",
)


class PCAAutoencoder(Transformer):
    """A linear autoencoder that learns PCA's axes, in order, by gradient descent on mini-batches.

    Below, `n_features` is the number of a table's columns, or of the values in an image.

    Args:
        n_components: The width of the code. None means as many as there are features or rows.
        tied: Whether the decoder is the encoder's transpose.
        orthogonal: Whether the loss has the penalty `‖WᵀW - I‖²`.
        unit_length: Whether each vector is scaled to length 1 after every step.
        sequential: Whether to train one vector at a time, with the earlier ones frozen.
        rotation_gradient: Whether to train all the vectors at once, ordered by the
            rotation-augmented gradient of Bao et al. (2020). It replaces `sequential`, and is
            faster while the variances are of similar size.
        standardize: Whether to divide each column by its standard deviation first.
        batch_size: Rows in a mini-batch.
        max_epochs: The limit for each stage of training. Reaching it gives a `ConvergenceWarning`.
        tol: A stage ends when its gradient, relative to the unexplained variance, is this small.
        random_state: An integer or a NumPy generator makes the fit repeatable.
        verbose: Whether to show each epoch on standard error.

    Attributes:
        n_components_ (int): The width of the code.
        n_features_in_ (int): `n_features`.
        feature_names_in_ (np.ndarray): `[n_features]`, the columns' names, if they are text.
        components_ (np.ndarray): `[n_components_, n_features]`, the encoder's vectors, in the
            order learned.
        decoder_ (np.ndarray): `[n_components_, n_features]`, the decoder's vectors.
        explained_variance_ (np.ndarray): `[n_components_]`, the variance of the data along each
            of `components_`.
        explained_variance_ratio_ (np.ndarray): `[n_components_]`, that as a share of the total.
        mean_ (np.ndarray): `[n_features]`, the columns' means.
        scale_ (np.ndarray): `[n_features]`, what the columns are divided by: 1, unless
            `standardize`.
        loss_curve_ (np.ndarray): `[epochs]`, the mean squared error after each epoch.
        converged_ (bool): Whether every stage reached `tol`.

    Example:
        >>> import numpy as np
        >>> from tfnpca import PCAAutoencoder
        >>> X = np.random.default_rng(0).normal(size=(500, 2)) * [1, 5]
        >>> model = PCAAutoencoder(1, random_state=0).fit(X)
        >>> np.abs(model.components_).round()
        array([[0., 1.]])
        >>> model.inverse_transform(model.transform(X)).shape
        (500, 2)
    """

    _parameter_constraints: ClassVar[dict[str, Sequence[object]]] = {
        "n_components": [parameters.POSITIVE_INTEGER, None],
        "tied": parameters.BOOLEAN,
        "standardize": parameters.BOOLEAN,
        "batch_size": [parameters.POSITIVE_INTEGER],
        "max_epochs": [parameters.POSITIVE_INTEGER],
        "tol": [parameters.POSITIVE_REAL],
        "random_state": parameters.RANDOM_STATE,
    }

    _network: "LinearAutoencoder | None" = None  # made on first use, and never pickled

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tied: bool = True,
        orthogonal: bool = True,
        unit_length: bool = True,
        sequential: bool = True,
        rotation_gradient: bool = False,
        standardize: bool = False,
        batch_size: int = 128,
        max_epochs: int = 500,
        tol: float = 1e-5,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.tied = tied
        self.orthogonal = orthogonal
        self.unit_length = unit_length
        self.sequential = sequential
        self.rotation_gradient = rotation_gradient
        self.standardize = standardize
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    # Fitting

    def fit(self, X: UserData, y: object = None) -> Self:
        """Trains the autoencoder. A fit that fails or is interrupted changes nothing.

        Args:
            X: A table of `[rows, n_features]` numbers, as an array, a sparse matrix or a
                DataFrame. Or images, as `[rows, height, width, channels]`.
            y: Ignored.

        Returns:
            This estimator.

        Raises:
            ValueError: A parameter or `X` cannot be used. The message names it, or the cell.
        """
        self._validate_params()
        fitted = self._unfitted_copy()
        data = check_training_rows(fitted, X)
        fitted._data_info = data.data_info
        fitted._fit_rows(data.rows)
        return self._take_fit_from(fitted)

    def _fit_rows(self, rows: Rows) -> None:
        """`fit`, for checked rows. `tfnpca train` gives it rows that stay on disk."""
        if deferred.keras.backend.backend() != "tensorflow":
            raise InputError("tfnpca needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")
        self._shape = rows.shape
        self.n_features_in_ = math.prod(rows.shape)
        self.n_components_ = self._components_to_fit(len(rows), self.n_features_in_)

        scaler = _UnitVarianceScaler.of(rows, standardize=bool(self.standardize))
        result = self._train(rows, scaler)
        self._set_weights(result.kernels, scaler)
        self._set_variances(rows, scaler)
        self.loss_curve_ = np.array(result.losses) * scaler.total_variance / self.n_features_in_
        self.converged_ = result.converged
        if not self.converged_:
            warnings.warn(
                f"PCAAutoencoder did not converge in max_epochs={self.max_epochs}. Raise it or "
                "tol, or standardize the columns.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _components_to_fit(self, rows: int, features: int) -> int:
        if rows < 2:
            raise InputError(f"Fitting needs at least 2 rows, got {rows}.")
        most = min(rows, features)
        count = int(self.n_components or most)
        if count > most:
            raise InputError(
                f"n_components={count} is more than the data has: n_samples={rows} and "
                f"n_features={features}."
            )
        return count

    def _train(self, rows: Rows, scaler: "_UnitVarianceScaler") -> "Descent":
        def show_epoch(vectors: int, loss: float) -> None:
            if self.verbose:
                error = loss * scaler.total_variance / self.n_features_in_
                note(f"vector {vectors}/{self.n_components_}  error {error:.6g}")

        descent = deferred.autoencoder_descent
        names = [setting.name for setting in fields(descent.DescentSettings)]  # each is a parameter
        settings = descent.DescentSettings(**{name: getattr(self, name) for name in names})
        seed = draw_seed(self.random_state)
        return descent.train(rows, scaler.transform, self.n_components_, settings, seed, show_epoch)

    def _set_weights(self, kernels: np.ndarray, scaler: "_UnitVarianceScaler") -> None:
        """`kernels` has the encoder first and the decoder last. Each vector gets PCA's sign."""
        encoder = kernels[0]
        decoder = kernels[-1]
        signs = np.sign(np.sum(orient(encoder) * encoder, axis=0))
        self.components_ = (encoder * signs).T
        self.decoder_ = (decoder * signs).T
        self.mean_ = scaler.mean
        self.scale_ = scaler.scale
        self._network = None

    def _set_variances(self, rows: Rows, scaler: "_UnitVarianceScaler") -> None:
        encoder = self.components_.T
        directions = encoder / np.linalg.norm(encoder, axis=0)
        shares = _mean_over(rows, lambda x: np.square(scaler.transform(x) @ directions))
        self.explained_variance_ratio_ = shares
        self.explained_variance_ = shares * scaler.total_variance * len(rows) / (len(rows) - 1)

    # Applying it

    @property
    def _model(self) -> Projection:  # type: ignore[override]
        return Projection(self._shape, self.mean_, self.scale_, self.components_, self.decoder_)

    def transform(self, X: UserData) -> np.ndarray:
        """Encodes each row, as `(X - mean_) / scale_ @ components_.T`.

        Args:
            X: `[rows, n_features]`, or images.

        Returns:
            `[rows, n_components_]`, in float32 if `X` is and otherwise in float64.
        """
        x = self._rows(X)
        return self._encode(x, self.n_components_)

    def inverse_transform(self, X: UserData) -> np.ndarray:
        """Decodes any number of leading components.

        Args:
            X: `[rows, k]`, where k is at most `n_components_`.

        Returns:
            `[rows, n_features]`, or images.
        """
        self._check_fitted()
        return self._decode(check_components(X, self._width))

    def principal_axes(self, X: UserData) -> tuple[np.ndarray, np.ndarray]:
        """Recovers PCA's axes from any setting of the switches, by PCA of the codes.

        Any trained linear autoencoder spans PCA's subspace, but in a skewed basis of its own.
        Measured in an orthonormal basis of the decoder's span, its codes give the axes back.

        Args:
            X: `[rows, n_features]`, or images. These are usually the fitted rows.

        Returns:
            `[n_components_, n_features]`, the axes, and `[n_components_]`, their variances.
        """
        codes = self._encode(self._rows(X).astype(float), self.n_components_)
        basis, skew = np.linalg.qr(self.decoder_.T)
        pca = PCA(svd_solver="full").fit(codes @ skew.T)
        axes = orient(basis @ pca.components_.T).T
        return axes, pca.explained_variance_

    @property
    def model_(self) -> "LinearAutoencoder":
        """A Keras model with the fitted weights, to save with `keras.saving` or to train further.

        It maps `[rows, n_features]` to their reconstructions. Its variables are copies.
        """
        self._check_fitted()
        if self._network is None:
            self._network = self._new_network()
        return self._network

    def _new_network(self) -> "LinearAutoencoder":
        # `set_params` may have changed `tied` since the fit.
        is_tied = bool(self.tied) and np.array_equal(self.components_, self.decoder_)
        network = deferred.autoencoder_network.LinearAutoencoder(
            self.n_features_in_,
            self.n_components_,
            tied=is_tied,
            orthogonal=bool(self.orthogonal),
            unit_length=bool(self.unit_length),
        )
        network.kernels[0].assign(self.components_.T)
        network.kernels[-1].assign(self.decoder_.T)
        network.mean.assign(self.mean_)
        network.scale.assign(self.scale_)
        return network

    # Saving, loading and pickling

    def _export(self, folder: Path, extras: Manifest) -> None:
        description: Manifest = {
            "kind": "autoencoder",
            "shape": list(self._shape),
            "components": self.n_components_,
            "converged": self.converged_,
        }
        arrays = {name: getattr(self, name) for name in _SAVED_ARRAYS}
        deferred.saved_model.export_projection(self._model, folder, description | extras, arrays)

    @classmethod
    def _restore(cls, manifest: Manifest, arrays: Arrays) -> Self:
        """From a saved folder's contents."""
        estimator = cls(**manifest["parameters"])
        estimator._restore_columns(manifest)
        estimator.n_components_ = manifest["components"]
        estimator.converged_ = manifest["converged"]
        for name in _SAVED_ARRAYS:
            setattr(estimator, name, arrays[name])
        return estimator

    def __getstate__(self) -> State:
        state = super().__getstate__()
        state.pop("_network", None)
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(upgrade_state(state))


@dataclass(frozen=True, eq=False)
class _UnitVarianceScaler:
    """Centres the rows and gives them a total variance of 1, so that step sizes need no tuning.

    Attributes:
        mean: `[features]`.
        scale: `[features]`, the standard deviations if the columns are standardised, or else 1.
        total_variance: Of the rows over `scale`.
    """

    mean: np.ndarray
    scale: np.ndarray
    total_variance: float

    @classmethod
    def of(cls, rows: Rows, *, standardize: bool) -> Self:
        # Measured from one of the rows, a constant column has exactly no variance.
        origin = rows.take(slice(1)).ravel().astype(np.float64)
        mean = origin + _mean_over(rows, lambda x: x - origin)
        variance = _mean_over(rows, lambda x: np.square(x - mean))
        scale = np.where((variance > 0) & standardize, np.sqrt(variance), 1.0)
        total_variance = float(np.sum(variance / scale**2)) or 1.0
        return cls(mean, scale, total_variance)

    @cached_property
    def _factor(self) -> np.ndarray:
        return 1 / (self.scale * np.sqrt(self.total_variance))

    def transform(self, x: np.ndarray) -> np.ndarray:
        """`[rows, features]` in float64, for a table's rows or for images."""
        centred = x.reshape(len(x), -1) - self.mean
        centred *= self._factor
        return np.asarray(centred)


def _mean_over(rows: Rows, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The mean over the rows of `function`, which is given them flat and a chunk at a time."""
    flat_chunks = (chunk.reshape(len(chunk), -1) for chunk in rows.chunks())
    total = sum(function(chunk).sum(axis=0) for chunk in flat_chunks)
    return np.asarray(total / len(rows))
