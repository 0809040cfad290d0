"""Compares tfnpca at equal k with PCA, KernelPCA, UMAP and a plain Keras autoencoder.

    python benchmarks/components.py --output=components.json [--mnist-dir=DIR]

Needs the `benchmarks` extra. Every method gets the same rows: at most 10,000 to fit, since
KernelPCA's memory grows with their square. Tables are standardised first.
"""

import argparse
import json
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rivals import Fitted, autoencoder, kernel_pca, pca, umap
from sklearn import datasets

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.values import name_list

_KS = {
    "fashion_mnist": (2, 16),
    "mnist": (2, 16),
    "digits": (2, 8),
    "breast_cancer": (2, 8),
    "wine": (2, 8),
}


def _material(name: str, mnist_dir: Path | None) -> Any:
    from tfnpca._evaluation.metrics import EvaluationData
    from tfnpca._io.dataset import Data, Dataset, seeded_split
    from tfnpca._io.sources import open_named

    if name in ("fashion_mnist", "mnist", "digits"):
        return EvaluationData.of(open_named(name, mnist_dir if name == "mnist" else None))
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    fitted = seeded_split(x)[0].take()
    x = (x - fitted.mean(axis=0)) / fitted.std(axis=0)
    return EvaluationData.of(Dataset(name, Data(x, labels=y), *seeded_split(x), {}))


def _at_most(material: Any, count: int) -> Any:
    from tfnpca._evaluation.probes import Splits

    chosen = [np.random.default_rng(0).permutation(len(x))[:count] for x in material.rows]
    rows, labels = (
        Splits(*(part[index] for part, index in zip(split, chosen, strict=True)))
        for split in (material.rows, material.labels)
    )
    return replace(material, rows=rows, labels=labels)


def _ours(x: np.ndarray, shape: tuple[int, ...], k: int | None, steps: int | None) -> Fitted:
    from tfnpca import NeuralPCA

    model = NeuralPCA(k, max_steps=steps, random_state=0).fit(x.reshape(-1, *shape))
    return Fitted(model.transform, model.inverse_transform, model.score_samples)


_RIVALS = {"PCA": pca, "KernelPCA": kernel_pca, "UMAP": umap, "autoencoder": autoencoder}


def _judge(fitted: Fitted, material: Any, flat: list[np.ndarray], k: int) -> dict[str, Any]:
    from tfnpca._evaluation.metrics import classify
    from tfnpca._evaluation.probes import Splits

    codes, test = Splits(*(fitted.encode(x)[:, :k] for x in flat)), flat[2]
    result: dict[str, Any] = classify(material, codes)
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
