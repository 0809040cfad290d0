"""Compares tfnpca at equal k with PCA, KernelPCA, UMAP and a plain Keras autoencoder.

    python benchmarks/quality.py --output=quality.json [--mnist-dir=DIR]

Needs the `benchmarks` extra. Every method gets the same rows: at most 10,000 to fit, since
KernelPCA's memory grows with their square. Tables are standardised first.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA, KernelPCA

from tfnpca._cli.console import name_list, start_tensorflow

_KS = {
    "fashion_mnist": (2, 16),
    "mnist": (2, 16),
    "digits": (2, 8),
    "breast_cancer": (2, 8),
    "wine": (2, 8),
}
Map = Callable[[np.ndarray], np.ndarray]


class Fitted(NamedTuple):
    encode: Map
    decode: Map | None
    log_prob: Map | None = None


def _material(name: str, mnist_dir: Path | None) -> Any:
    from tfnpca._evaluation.metrics import Material
    from tfnpca._io.dataset import Data, Dataset, seeded_split
    from tfnpca._io.sources import open_named

    if name in ("fashion_mnist", "mnist", "digits"):
        return Material.of(open_named(name, mnist_dir if name == "mnist" else None))
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    fitted = seeded_split(x)[0].take()
    x = (x - fitted.mean(axis=0)) / fitted.std(axis=0)
    return Material.of(Dataset(name, Data(x, labels=y), *seeded_split(x), {}))


def _at_most(material: Any, count: int) -> Any:
    from tfnpca._evaluation.probes import Split

    chosen = [np.random.default_rng(0).permutation(len(x))[:count] for x in material.rows]
    rows, labels = (
        Split(*(part[index] for part, index in zip(split, chosen, strict=True)))
        for split in (material.rows, material.labels)
    )
    return replace(material, rows=rows, labels=labels)


def _ours(x: np.ndarray, shape: tuple[int, ...], k: int | None, steps: int | None) -> Fitted:
    from tfnpca import NeuralPCA

    model = NeuralPCA(k, max_steps=steps, random_state=0).fit(x.reshape(-1, *shape))
    return Fitted(model.transform, model.inverse_transform, model.score_samples)


def _pca(x: np.ndarray, k: int, seconds: float) -> Fitted:
    from tfnpca import NeuralPCA

    model = PCA(k, random_state=0).fit(x)
    # The full Gaussian, which is a stronger density than probabilistic PCA's.
    gaussian = lambda rows: NeuralPCA(max_steps=0).fit(x).score_samples(rows)  # noqa: E731
    return Fitted(model.transform, model.inverse_transform, gaussian)


def _kernel_pca(x: np.ndarray, k: int, seconds: float) -> Fitted:
    """An RBF kernel as wide as the data, and a kernel ridge regression back from the codes."""
    from sklearn.kernel_ridge import KernelRidge

    gamma, mean = 0.5 / x.var(axis=0).sum(), x.mean(axis=0)
    model = KernelPCA(k, kernel="rbf", gamma=gamma, eigen_solver="randomized", random_state=0)
    z = model.fit_transform(x)
    back = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / z.var(axis=0).sum()).fit(z, x - mean)
    return Fitted(model.transform, lambda z: back.predict(z) + mean)


def _umap(x: np.ndarray, k: int, seconds: float) -> Fitted:
    """UMAP's own inverse is impractical beyond a few components, so neighbours decode instead."""
    from sklearn.neighbors import KNeighborsRegressor
    from umap import UMAP

    model = UMAP(n_components=k, random_state=0).fit(x)
    return Fitted(model.transform, KNeighborsRegressor(15).fit(model.embedding_, x).predict)


def _autoencoder(x: np.ndarray, k: int, seconds: float) -> Fitted:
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


_RIVALS = {"PCA": _pca, "KernelPCA": _kernel_pca, "UMAP": _umap, "autoencoder": _autoencoder}


def _judge(fitted: Fitted, material: Any, flat: list[np.ndarray], k: int) -> dict[str, Any]:
    from tfnpca._evaluation.metrics import classify
    from tfnpca._evaluation.probes import Split

    codes, test = Split(*(fitted.encode(x)[:, :k] for x in flat)), flat[2]
    result: dict[str, Any] = classify(material, codes)
    assert fitted.decode is not None
    result["error"] = float(
        np.mean(np.square(fitted.decode(codes.test).reshape(test.shape) - test))
    )
    integers = np.array_equal(test, np.rint(test))
    noisy = test + integers * np.random.default_rng(0).uniform(-0.5, 0.5, test.shape)
    result["log_likelihood"] = float(fitted.log_prob(noisy).mean()) if fitted.log_prob else None
    return result


def compare(name: str, args: argparse.Namespace) -> list[dict[str, Any]]:
    material = _at_most(_material(name, args.mnist_dir), args.rows)
    shape, rows = material.rows.train.shape[1:], []
    flat = [x.reshape(len(x), -1).astype(np.float64) for x in material.rows]
    images, ours, seconds = len(shape) == 3, None, 0.0
    for k in _KS[name]:
        if ours is None or not images:  # one model of images serves every k
            start = time.perf_counter()
            ours = _ours(flat[0], shape, *((None, args.image_steps) if images else (k, None)))
            seconds = time.perf_counter() - start
        found = {"tfnpca": _judge(ours, material, flat, k) | {"seconds": seconds}}
        for method, fit in _RIVALS.items():
            start = time.perf_counter()
            fitted = fit(flat[0], k, seconds)
            found[method] = {"seconds": time.perf_counter() - start} | _judge(
                fitted, material, flat, k
            )
        for method, result in found.items():
            ratio, nats = result["error"] / found["PCA"]["error"], result["log_likelihood"]
            rows.append({"data": name, "k": k, "method": method, "error_over_pca": ratio, **result})
            print(
                f"{name:14} {k:3} {method:12} {ratio:9.2f} {100 * result['mlp']:5.1f} "
                f"{100 * result['svm']:5.1f} {result['seconds']:7.1f} "
                f"{'' if nats is None else f'{nats:9.1f}'}",
                flush=True,
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--data", type=name_list, default=tuple(_KS), help=", ".join(_KS))
    parser.add_argument("--mnist-dir", type=Path, help="a folder of idx files (default: TFDS)")
    parser.add_argument("--rows", type=int, default=10_000, help="the most to fit, and to test")
    parser.add_argument("--image-steps", type=int, help="default: by the number of images")
    args = parser.parse_args()
    start_tensorflow()
    warnings.simplefilter("ignore")
    print("data             k method       error/PCA   MLP   SVM seconds      nats")
    rows = []
    for name in args.data:
        rows += compare(name, args)
        if args.output:
            args.output.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
