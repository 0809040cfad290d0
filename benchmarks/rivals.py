"""The other methods. Each is fitted on `x` for `k` components, and may train for `seconds`."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_ridge import KernelRidge

Map = Callable[[np.ndarray], np.ndarray]


class Fitted(NamedTuple):
    encode: Map
    decode: Map
    log_prob: Map | None = None


def pca(x: np.ndarray, k: int, seconds: float) -> Fitted:
    from tfnpca import NeuralPCA

    model = PCA(k, random_state=0).fit(x)
    # The full Gaussian, which is a stronger density than probabilistic PCA's.
    gaussian = lambda rows: NeuralPCA(max_steps=0).fit(x).score_samples(rows)  # noqa: E731
    return Fitted(model.transform, model.inverse_transform, gaussian)


def kernel_pca(x: np.ndarray, k: int, seconds: float) -> Fitted:
    """An RBF kernel, and kernel ridge regression back from the codes, as in its own inverse.

    Both widths and the ridge are chosen on a fifth of at most 1,500 rows. Its `inverse_transform`
    would force one width on both kernels.
    """

    def fit(x: np.ndarray, width: float, backs: list[tuple[float, float]]) -> list[Fitted]:
        gamma, mean = width / x.var(axis=0).sum(), x.mean(axis=0)
        model = KernelPCA(k, kernel="rbf", gamma=gamma, eigen_solver="randomized", random_state=0)
        z = model.fit_transform(x)
        ridges = (KernelRidge(a, kernel="rbf", gamma=g / z.var(axis=0).sum()) for g, a in backs)
        fitted = [ridge.fit(z, x - mean) for ridge in ridges]
        return [Fitted(model.transform, lambda z, r=r: r.predict(z) + mean) for r in fitted]  # type: ignore[misc]

    few = np.random.default_rng(0).permutation(x)[:1500]
    held, rest = np.split(few, [len(few) // 5])
    backs, errors = [(g, a) for g in (0.03, 0.3, 3.0) for a in (1e-3, 0.03, 1.0)], {}
    for width in (0.005, 0.05, 0.5):
        for back, model in zip(backs, fit(rest, width, backs), strict=True):
            errors[width, back] = np.mean(np.square(model.decode(model.encode(held)) - held))
    width, back = min(errors, key=errors.__getitem__)
    return fit(x, width, [back])[0]


def umap(x: np.ndarray, k: int, seconds: float) -> Fitted:
    """UMAP's own inverse is impractical beyond a few components, so neighbours decode instead."""
    from sklearn.neighbors import KNeighborsRegressor
    from umap import UMAP

    model = UMAP(n_components=k, random_state=0).fit(x)
    return Fitted(model.transform, KNeighborsRegressor(15).fit(model.embedding_, x).predict)


def warm_up_umap() -> None:
    """Has numba compile UMAP's exact and approximate searches. The first time takes minutes."""
    from umap import UMAP

    x = np.random.default_rng(0).normal(size=(300, 20))
    for large in (False, True):
        UMAP(random_state=0, force_approximation_algorithm=large).fit(x[:250]).transform(x[250:])


def autoencoder(x: np.ndarray, k: int, seconds: float) -> Fitted:
    """Two hidden layers each way; the best epoch, by the error on 15% of the rows.

    It may train for `seconds`, and stops sooner only after 50 epochs without a better error.
    """
    import keras

    keras.utils.set_random_seed(0)
    mean, spread, n = x.mean(axis=0), np.sqrt(x.var(axis=0).mean()), x.shape[1]

    def network(inputs: int, outputs: int) -> Any:
        hidden = (keras.layers.Dense(256, "silu") for _ in range(2))
        return keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(outputs)])

    encoder, decoder = network(n, k), network(k, n)
    model, start = keras.Sequential([encoder, decoder]), time.perf_counter()
    model.compile(keras.optimizers.Adam(2e-3), "mse", steps_per_execution=8)

    def watch_clock(*_: Any) -> None:
        model.stop_training |= time.perf_counter() - start >= seconds

    callbacks = [
        keras.callbacks.ReduceLROnPlateau(factor=0.3, patience=15),
        keras.callbacks.EarlyStopping(patience=50, restore_best_weights=True),
        keras.callbacks.LambdaCallback(on_epoch_end=watch_clock),
    ]
    rows = np.random.default_rng(0).permutation((x - mean) / spread).astype("f4")
    model.fit(rows, rows, 128, 10**6, 0, callbacks, validation_split=0.15)
    return Fitted(
        lambda x: encoder((x - mean) / spread).numpy(), lambda z: decoder(z).numpy() * spread + mean
    )
