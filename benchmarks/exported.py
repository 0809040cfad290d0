"""Measures an exported Fashion-MNIST model without tfnpca, on the test images.

python benchmarks/exported.py saved_models/fashion_mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from sklearn.neural_network import MLPClassifier


def _images(path: Path) -> np.ndarray:
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 28, 28, 1).astype(np.float32)


def _frechet(features: MLPClassifier, *pair: np.ndarray) -> float:
    """The distance between Gaussians fitted to two sets of images, in the MLP's hidden layer."""
    levels = (np.clip(x, 0, 255).reshape(len(x), -1) / 255 for x in pair)
    a, b = (np.maximum(x @ features.coefs_[0] + features.intercepts_[0], 0) for x in levels)
    first, second = np.cov(a.T), np.cov(b.T)
    shared = np.sqrt(np.maximum(np.linalg.eigvals(first @ second).real, 0)).sum()
    return float(np.sum(np.square(a.mean(0) - b.mean(0))) + np.trace(first + second) - 2 * shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data-dir", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--picture", type=Path, help="for a sheet of the first 60 samples")
    args = parser.parse_args()
    train, x = (_images(args.data_dir / f"{s}-images-idx3-ubyte.gz") for s in ("train", "t10k"))
    flat = train.reshape(-1, 784).astype(np.float64)
    axes = np.linalg.eigh(np.cov(flat, rowvar=False))[1][:, ::-1]
    linear_codes = (x.reshape(-1, 784) - flat.mean(axis=0)) @ axes
    model = tf.saved_model.load(args.model)
    z = model.encode(x)
    print("   k     MSE     PCA  ratio   (pixels from 0 to 1)")
    for k in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512):
        error = np.mean(np.square(model.decode(z[:, :k]) - x)) / 255**2
        linear = np.sum(np.square(linear_codes[:, k:])) / x.size / 255**2
        print(f"{k:4} {error:7.4f} {linear:7.4f} {error / linear:6.3f}")
    print(f"Largest round-trip error: {np.abs(model.decode(z) - x).max():.4f} grey levels")
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, x.shape).astype(np.float32)
    print(f"Bits/dim: {-np.mean(model.log_prob(x + noise)) / (784 * np.log(2)):.3f}")
    first, again = (model.sample(4000, [0, 1]).numpy() for _ in range(2))
    print(f"Samples repeat: {np.array_equal(first, again)}; finite: {np.isfinite(first).all()}")
    labels = gzip.decompress((args.data_dir / "train-labels-idx1-ubyte.gz").read_bytes())
    features = MLPClassifier((256,), max_iter=8, random_state=0)
    features.fit(flat[:30_000] / 255, np.frombuffer(labels, np.uint8, offset=8)[:30_000])
    gaussian = np.random.default_rng(0).multivariate_normal(flat.mean(0), np.cov(flat.T), 4000)
    for name, images in (("samples", first), ("real", train[-4000:]), ("Gaussian", gaussian)):
        print(f"Fréchet distance to the test images, {name}: {_frechet(features, images, x):.2f}")
    if args.picture:
        sheet = np.clip(first[:60], 0, 255).reshape(3, 20, 28, 28).swapaxes(1, 2).reshape(84, 560)
        Image.fromarray(sheet.astype(np.uint8).repeat(2, 0).repeat(2, 1)).save(args.picture)


if __name__ == "__main__":
    main()
