"""Measures an exported Fashion-MNIST model on the test images, with no code of tfnpca's.

So it reads the images itself, and checks the figures of `tfnpca evaluate` by a second route.
"""

import argparse
import gzip
import math
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from scipy.stats import multivariate_normal
from sklearn.neural_network import MLPClassifier

from benchmarks.printing import MarkdownTable, paragraph

_SIDE = 28
_PIXELS = _SIDE * _SIDE
_WHITE = 255
_IMAGES_HEADER = 16  # bytes of an idx file
_LABELS_HEADER = 8

_SHOWN_KS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_MIDDLE_KS = range(4, 65)  # of which the worst is reported
_SAMPLES = 4000
_CLASSIFIER_ROWS = 30_000
_SHEET_ROWS = 3
_SHEET_COLUMNS = 20


def run(args: argparse.Namespace) -> None:
    train = _read_images(args.data_dir / "train-images-idx3-ubyte.gz")
    test = _read_images(args.data_dir / "t10k-images-idx3-ubyte.gz")
    labels = _read_bytes(args.data_dir / "train-labels-idx1-ubyte.gz", _LABELS_HEADER)
    pixels = train.reshape(-1, _PIXELS).astype(np.float64)
    model = tf.saved_model.load(args.model)

    _print_errors(model, pixels, test)
    _print_bits(model, pixels, test)
    samples = model.sample(_SAMPLES, [0, 1]).numpy()
    is_repeatable = np.array_equal(samples, model.sample(_SAMPLES, [0, 1]))
    paragraph(f"Samples repeat: {is_repeatable}. They are finite: {np.isfinite(samples).all()}.")
    _print_frechet_distances(samples, pixels, labels, test)
    if args.picture:
        _draw_sheet(samples, args.picture)


def _read_bytes(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def _read_images(path: Path) -> np.ndarray:
    return _read_bytes(path, _IMAGES_HEADER).reshape(-1, _SIDE, _SIDE, 1).astype(np.float32)


def _print_errors(model: tf.Module, pixels: np.ndarray, test: np.ndarray) -> None:
    _, eigenvectors = np.linalg.eigh(np.cov(pixels, rowvar=False))
    linear_codes = (test.reshape(-1, _PIXELS) - pixels.mean(axis=0)) @ eigenvectors[:, ::-1]
    codes = model.encode(test)

    table = MarkdownTable("k", "MSE, pixels from 0 to 1", "PCA's", "Over PCA's")
    ratios = {}
    for k in sorted({*_SHOWN_KS, *_MIDDLE_KS}):
        error = np.mean(np.square(model.decode(codes[:, :k]) - test)) / _WHITE**2
        linear_error = np.sum(np.square(linear_codes[:, k:])) / test.size / _WHITE**2
        ratios[k] = error / linear_error
        if k in _SHOWN_KS:
            table.add(k, f"{error:.4f}", f"{linear_error:.4f}", f"{ratios[k]:.3f}")
    middle = [ratios[k] for k in _MIDDLE_KS]
    paragraph(
        f"Of every k from {_MIDDLE_KS[0]} to {_MIDDLE_KS[-1]}, "
        f"the best is {min(middle):.3f} and the worst is {max(middle):.3f}."
    )
    round_trip = np.abs(model.decode(codes) - test).max()
    paragraph(f"The largest round-trip error is {round_trip:.4f} grey levels.")


def _print_bits(model: tf.Module, pixels: np.ndarray, test: np.ndarray) -> None:
    """On dequantised images. The Gaussian's covariance has the variance of that noise too."""
    noisy = test + np.random.default_rng(0).uniform(-0.5, 0.5, test.shape).astype(np.float32)
    covariance = np.cov(pixels, rowvar=False) + np.eye(_PIXELS) / 12
    gaussian = multivariate_normal(pixels.mean(axis=0), covariance)
    nats_per_bit = _PIXELS * math.log(2)
    ours = -np.mean(model.log_prob(noisy)) / nats_per_bit
    theirs = -np.mean(gaussian.logpdf(noisy.reshape(-1, _PIXELS))) / nats_per_bit
    paragraph(f"Bits/dim is {ours:.3f}, against {theirs:.3f} for a full Gaussian.")


def _print_frechet_distances(
    samples: np.ndarray, pixels: np.ndarray, labels: np.ndarray, test: np.ndarray
) -> None:
    """The features are the hidden layer of a classifier."""
    classifier = MLPClassifier((256,), max_iter=8, random_state=0)
    classifier.fit(pixels[:_CLASSIFIER_ROWS] / _WHITE, labels[:_CLASSIFIER_ROWS])

    def features(images: np.ndarray) -> np.ndarray:
        levels = np.clip(images, 0, _WHITE).reshape(len(images), -1) / _WHITE
        return np.maximum(levels @ classifier.coefs_[0] + classifier.intercepts_[0], 0)

    rng = np.random.default_rng(0)
    sets = {
        "Samples": samples,
        "Real images": pixels[-_SAMPLES:],
        "A Gaussian's samples": rng.multivariate_normal(
            pixels.mean(axis=0), np.cov(pixels, rowvar=False), _SAMPLES
        ),
    }
    table = MarkdownTable(f"{_SAMPLES:,} images", "Fréchet distance to the test images")
    for name, images in sets.items():
        table.add(name, f"{_frechet_distance(features(images), features(test)):.2f}")


def _frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Between the Gaussians that fit two sets of rows."""
    covariance_a = np.cov(a, rowvar=False)
    covariance_b = np.cov(b, rowvar=False)
    eigenvalues = np.linalg.eigvals(covariance_a @ covariance_b).real
    trace_of_root = np.sqrt(np.maximum(eigenvalues, 0)).sum()
    between_means = np.sum(np.square(a.mean(axis=0) - b.mean(axis=0)))
    return float(between_means + np.trace(covariance_a + covariance_b) - 2 * trace_of_root)


def _draw_sheet(samples: np.ndarray, path: Path) -> None:
    """The first samples side by side, at twice their size."""
    shown = np.clip(samples[: _SHEET_ROWS * _SHEET_COLUMNS], 0, _WHITE).astype(np.uint8)
    grid = shown.reshape(_SHEET_ROWS, _SHEET_COLUMNS, _SIDE, _SIDE)
    sheet = grid.swapaxes(1, 2).reshape(_SHEET_ROWS * _SIDE, _SHEET_COLUMNS * _SIDE)
    Image.fromarray(sheet.repeat(2, axis=0).repeat(2, axis=1)).save(path)
