"""A flow on the leading principal directions, whose cost grows only linearly with the rest."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Layer


class Subspace(Layer, tag="subspace"):
    """Runs `inner` on a row's coordinates in a subspace, and leaves the rest of the row as it is.

    Attributes:
        features: The length of a row.
        leading: The number of coordinates.
        inner: The flow on the coordinates.

    Weights:
        read: `[features, leading]`, so that `x @ read` are the coordinates.
        write: `[leading, features]`, which puts them back. `write @ read` is the identity.
        inner: Those of `inner`.
    """

    features: int
    leading: int
    inner: Layer

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        coordinates, rest = project(w, x)
        coordinates, log_det = self.inner.inverse_and_log_det(xp, w["inner"], coordinates)
        return rest + coordinates @ w["write"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        coordinates, rest = project(w, z)
        coordinates = self.inner.forward(xp, w["inner"], coordinates)
        return rest + coordinates @ w["write"]


def project(w: Weights, x: Array) -> tuple[Array, Array]:
    """The rows' `[rows, leading]` coordinates, and their `[rows, features]` part outside them."""
    coordinates = x @ w["read"]
    return coordinates, x - coordinates @ w["write"]
