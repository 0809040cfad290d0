"""The paper's model and its six ablations, by name. Naming one needs no TensorFlow."""

from typing import NamedTuple

SMALLEST_SCALE = 0.005  # the paper's σ runs evenly from 1 to this


class Variant(NamedTuple):
    """What follows the flow.

    Attributes:
        batch_norm: Whether there is BatchNorm.
        rotation: "batch" for PCA of each batch, "householder" for trained reflections, or "none".
        isotropic: Whether the Gaussian's σ is 1 throughout, and so does not descend.
    """

    batch_norm: bool
    rotation: str
    isotropic: bool


VARIANTS = {
    "baseline": Variant(batch_norm=False, rotation="none", isotropic=True),
    "baseline-nig": Variant(batch_norm=False, rotation="none", isotropic=False),
    "baseline-bn": Variant(batch_norm=True, rotation="none", isotropic=False),
    "baseline-r": Variant(batch_norm=False, rotation="householder", isotropic=False),
    "baseline-bn-r": Variant(batch_norm=True, rotation="householder", isotropic=False),
    "neural-pca-ig": Variant(batch_norm=True, rotation="batch", isotropic=True),
    "neural-pca": Variant(batch_norm=True, rotation="batch", isotropic=False),
}
