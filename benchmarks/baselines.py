"""Other ways to find components. Each is fitted on `[rows, columns]` for `k` of them.

UMAP is in `baseline_umap`, since it needs a package of its own.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import keras
import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_ridge import KernelRidge


class Codec(NamedTuple):
    """A fitted method, from rows to codes and back."""

    encode: Callable[[np.ndarray], np.ndarray]
    decode: Callable[[np.ndarray], np.ndarray]

    def mean_squared_error(self, x: np.ndarray, codes: np.ndarray) -> float:
        """Of the rows that these codes of `x` decode to."""
        return float(np.mean(np.square(self.decode(codes).reshape(x.shape) - x)))


def pca(x: np.ndarray, k: int) -> Codec:
    model = PCA(k, random_state=0).fit(x)
    return Codec(model.transform, model.inverse_transform)


@dataclass(frozen=True)
class KernelGrid:
    """The settings that KernelPCA is tuned over. A gamma is in units of 1 / total variance.

    Attributes:
        encoder_gammas: Of the RBF kernel on the rows.
        decoder_gammas: Of the RBF kernel on the codes.
        ridges: The decoder's penalties.
        max_rows: To tune on. A fifth of them are for validation.
    """

    encoder_gammas: tuple[float, ...] = (0.005, 0.05, 0.5)
    decoder_gammas: tuple[float, ...] = (0.03, 0.3, 3.0)
    ridges: tuple[float, ...] = (1e-3, 0.03, 1.0)
    max_rows: int = 1500


_GRID = KernelGrid()


class _KernelEncoder:
    """KernelPCA, to which decoders of any settings can be fitted."""

    def __init__(self, x: np.ndarray, k: int, gamma: float) -> None:
        self._x = x
        self._model = KernelPCA(
            k,
            kernel="rbf",
            gamma=gamma / x.var(axis=0).sum(),
            eigen_solver="randomized",
            random_state=0,
        )
        self._codes = self._model.fit_transform(x)

    def with_decoder(self, gamma: float, ridge: float) -> Codec:
        mean = self._x.mean(axis=0)
        decoder = KernelRidge(ridge, kernel="rbf", gamma=gamma / self._codes.var(axis=0).sum())
        decoder.fit(self._codes, self._x - mean)
        return Codec(self._model.transform, lambda codes: decoder.predict(codes) + mean)


def kernel_pca(x: np.ndarray, k: int) -> Codec:
    """An RBF kernel, and kernel ridge regression back from the codes, as in its own inverse.

    Both widths and the ridge are chosen on validation rows. Its `inverse_transform` would force one
    width on both kernels.
    """
    sample = np.random.default_rng(0).permutation(x)[: _GRID.max_rows]
    validation, train = np.split(sample, [len(sample) // 5])
    errors = {}
    for encoder_gamma in _GRID.encoder_gammas:
        encoder = _KernelEncoder(train, k, encoder_gamma)
        for decoder_gamma, ridge in product(_GRID.decoder_gammas, _GRID.ridges):
            codec = encoder.with_decoder(decoder_gamma, ridge)
            error = codec.mean_squared_error(validation, codec.encode(validation))
            errors[encoder_gamma, decoder_gamma, ridge] = error
    encoder_gamma, decoder_gamma, ridge = min(errors, key=errors.__getitem__)
    return _KernelEncoder(x, k, encoder_gamma).with_decoder(decoder_gamma, ridge)


def autoencoder(x: np.ndarray, k: int, seconds: float) -> Codec:
    """A plain Keras autoencoder, with the weights of its best epoch on validation rows.

    It may train for `seconds`, and stops sooner only once its validation error has stalled.
    """
    keras.utils.set_random_seed(0)
    mean = x.mean(axis=0)
    spread = np.sqrt(x.var(axis=0).mean())
    encoder = _network(x.shape[1], k)
    decoder = _network(k, x.shape[1])
    model = keras.Sequential([encoder, decoder])

    deadline = time.perf_counter() + seconds
    model.compile(keras.optimizers.Adam(2e-3), "mse", steps_per_execution=8)

    def stop_at_deadline(*_: object) -> None:
        model.stop_training |= time.perf_counter() >= deadline

    callbacks = [
        keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=15),
        keras.callbacks.EarlyStopping(patience=50, restore_best_weights=True),
        keras.callbacks.LambdaCallback(on_epoch_end=stop_at_deadline),
    ]
    rows = np.random.default_rng(0).permutation((x - mean) / spread).astype(np.float32)
    model.fit(
        rows,
        rows,
        batch_size=128,
        epochs=10**6,
        verbose=0,
        callbacks=callbacks,
        validation_split=0.15,
    )
    return Codec(
        encode=lambda rows: encoder((rows - mean) / spread).numpy(),
        decode=lambda codes: decoder(codes).numpy() * spread + mean,
    )


def _network(inputs: int, outputs: int, hidden_units: int = 256) -> keras.Sequential:
    hidden = [keras.layers.Dense(hidden_units, "silu") for _ in range(2)]
    return keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(outputs)])
