"""`PCAAutoencoder`, the scikit-learn estimator."""

import warnings
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core import deferred
from tfnpca._core.errors import InputError, note
from tfnpca._core.rows import Rows
from tfnpca._core.statistics import orient
from tfnpca._estimators.base import BOOLEAN, COUNT, POSITIVE, SEED, Transformer, draw_seed
from tfnpca._saving.description import Arrays
from tfnpca._saving.manifest import Manifest

if TYPE_CHECKING:
    from tfnpca._components.linear_autoencoder.network import LinearAutoencoder

_SAVED = (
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
        components_: The encoder's vectors as rows, in the order learned.
        decoder_: The decoder's vectors as rows.
        explained_variance_: The variance of the data along each of `components_`.
        explained_variance_ratio_: That, as a share of the total.
        mean_: The columns' means.
        scale_: What the columns are divided by: 1, unless `standardize`.
        loss_curve_: The mean squared error after each epoch.
        converged_: Whether every stage reached `tol`.
        model_: A Keras model with the fitted weights.

    >>> X = np.random.default_rng(0).normal(size=(500, 2)) * [1, 5]
    >>> PCAAutoencoder(1, random_state=0).fit(X).components_.round().tolist()[0][1]
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [COUNT, None],
        "tied": BOOLEAN,
        "standardize": BOOLEAN,
        "batch_size": [COUNT],
        "max_epochs": [COUNT],
        "tol": [POSITIVE],
        "random_state": SEED,
    }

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
        random_state: Any = None,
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

    def _checked_components(self, rows: int, features: int) -> int:
        if deferred.keras.backend.backend() != "tensorflow":
            raise InputError("tfnpca needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")
        if rows < 2:
            raise InputError(f"Fitting needs at least 2 rows, got {rows}.")
        if (self.n_components or 0) > min(rows, features):
            raise InputError(
                f"n_components={self.n_components} is more than the data has: n_samples={rows} and "
                f"n_features={features}."
            )
        return int(self.n_components or min(rows, features))

    def _fit_rows(self, rows: Rows) -> None:
        features = int(np.prod(rows.shape))
        count = self._checked_components(len(rows), features)

        def mean_of(values: Any) -> np.ndarray:
            chunks = (values(x.reshape(len(x), -1)) for x in rows.chunks())
            return np.asarray(sum(chunk.sum(axis=0) for chunk in chunks) / len(rows))

        origin = rows.take(slice(1)).ravel().astype(np.float64)  # keeps constant columns exact
        mean = origin + mean_of(lambda x: x - origin)
        variance = mean_of(lambda x: np.square(x - mean))
        scale = np.where((variance > 0) & bool(self.standardize), np.sqrt(variance), 1.0)
        total = float(np.sum(variance / scale**2)) or 1.0
        gain = 1 / (scale * np.sqrt(total))

        def prepare(x: np.ndarray) -> np.ndarray:
            centred = x.reshape(len(x), -1) - mean
            centred *= gain
            return np.asarray(centred)

        def report(vectors: int, loss: float) -> None:
            if self.verbose:
                note(f"vector {vectors}/{count}  error {loss * total / features:.6g}")

        settings = deferred.autoencoder_descent.Settings(
            *(getattr(self, field.name) for field in fields(deferred.autoencoder_descent.Settings))
        )
        result = deferred.autoencoder_descent.train(
            rows, prepare, count, settings, draw_seed(self.random_state), report
        )
        signs = np.sign(np.sum(orient(result.kernels[0]) * result.kernels[0], axis=0))
        encoder, decoder = (result.kernels[i] * signs for i in (0, -1))
        directions = encoder / np.linalg.norm(encoder, axis=0)
        shares = mean_of(lambda x: np.square(prepare(x) @ directions))
        self._shape, self.n_features_in_ = rows.shape, features
        self.n_components_, self.converged_ = count, result.converged
        self.components_, self.decoder_, self.mean_, self.scale_ = encoder.T, decoder.T, mean, scale
        self.explained_variance_ = shares * total * len(rows) / (len(rows) - 1)
        self.explained_variance_ratio_ = shares
        self.loss_curve_ = np.array(result.losses) * total / features
        self._networks: list[LinearAutoencoder] = []
        if not result.converged:
            message = f"PCAAutoencoder did not converge in max_epochs={self.max_epochs}. Raise it"
            warnings.warn(f"{message} or tol, or standardize the columns.", ConvergenceWarning, 3)

    @property
    def model_(self) -> "LinearAutoencoder":
        """The Keras model, which `keras.saving` can save and load."""
        check_is_fitted(self)

        if not self._networks:
            flags = {name: bool(getattr(self, name)) for name in ("orthogonal", "unit_length")}
            tied = np.array_equal(self.components_, self.decoder_) and bool(self.tied)
            network = deferred.autoencoder_network.LinearAutoencoder(
                *self.components_.T.shape, tied=tied, **flags
            )
            network.kernels[0].assign(self.components_.T)
            network.kernels[-1].assign(self.decoder_.T)
            network.mean.assign(self.mean_)
            network.scale.assign(self.scale_)
            self._networks.append(network)
        return self._networks[0]

    @property
    def _model(self) -> Projection:
        return Projection(self._shape, self.mean_, self.scale_, self.components_, self.decoder_)

    def principal_axes(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """PCA's axes as rows, and their variances, from PCA of the codes of `X`.

        Any trained linear autoencoder spans PCA's subspace, but in a skewed basis of its own.
        Measured in an orthonormal basis of the decoder's span, its codes give the axes back.
        """
        codes = self._encode(self._rows(X).astype(float), self.n_components_)
        basis, skew = np.linalg.qr(self.decoder_.T)
        latent = PCA(svd_solver="full").fit(codes @ skew.T)
        return orient(basis @ latent.components_.T).T, latent.explained_variance_

    def _export(self, folder: Path, extras: Manifest) -> None:
        description: Manifest = {"kind": "autoencoder", "shape": list(self._shape)}
        description |= {"components": self.n_components_, "converged": self.converged_}
        arrays = {name: getattr(self, name) for name in _SAVED}
        deferred.saved_model.export_projection(self._model, folder, description | extras, arrays)

    @classmethod
    def _restore(cls, manifest: Manifest, arrays: Arrays) -> "PCAAutoencoder":
        estimator = cls(**manifest["parameters"])
        estimator._restore_origin(manifest)
        for name in _SAVED:
            setattr(estimator, name, arrays[name])
        estimator._networks = []
        estimator.n_components_ = manifest["components"]
        estimator.converged_ = manifest["converged"]
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_networks": []} if "_networks" in state else state
