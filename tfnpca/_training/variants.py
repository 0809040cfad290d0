"""The paper's model and its six ablations. Naming one needs no TensorFlow."""

from typing import NamedTuple

SMALLEST_SCALE = 0.005  # the paper's σ runs evenly from 1 to this


class Variant(NamedTuple):
    """`rotation` is "batch" for PCA, "householder" for trained reflections, or "none"."""

    batch_norm: bool
    rotation: str
    isotropic: bool  # whether σ is 1 throughout


VARIANTS = {
    "baseline": Variant(False, "none", True),
    "baseline-nig": Variant(False, "none", False),
    "baseline-bn": Variant(True, "none", False),
    "baseline-r": Variant(False, "householder", False),
    "baseline-bn-r": Variant(True, "householder", False),
    "neural-pca-ig": Variant(True, "batch", True),
    "neural-pca": Variant(True, "batch", False),
}
