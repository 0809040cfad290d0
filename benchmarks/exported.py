"""Measures an exported Fashion-MNIST model with TensorFlow and NumPy alone, on the test images.

python benchmarks/exported.py saved_models/fashion_mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import tensorflow as tf


def _images(path: Path) -> np.ndarray:
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 28, 28, 1).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data-dir", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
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
    first, again = (model.sample(1000, [0, 1]).numpy() for _ in range(2))
    print(f"Samples repeat: {np.array_equal(first, again)}; finite: {np.isfinite(first).all()}")


if __name__ == "__main__":
    main()
