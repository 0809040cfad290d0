"""A spline coupling as a TFP bijector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.specs import flatten
from tfnpca._layers.architectures import spline_coupling
from tfnpca._layers.base import Initializer
from tfnpca._layers.coupling import Couplings
from tfnpca.bijectors._from_layers import LayerBijector, as_variables

_MAX_BINS = 64  # each bin keeps a hundredth of the range


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    """None draws from NumPy's global generator, which `keras.utils.set_random_seed` seeds."""
    return np.random.default_rng(np.random.randint(2**31) if seed is None else seed)


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise InputError(f"{name} must be a whole number from 1, got {size!r}.")
        if name == "bins" and not 2 <= size <= _MAX_BINS:
            raise InputError(f"bins must be from 2 to {_MAX_BINS}, got {size}.")


class SplineCoupling(LayerBijector):
    """A rational-quadratic spline coupling of vectors (Durkan et al., 2019).

    The features in `mask` stay as they are. A network of them gives each other feature its own
    `tfp.bijectors.RationalQuadraticSpline` on (-3, 3), outside which a value is left alone. It
    starts as the identity. Both directions take one pass, and it never caches.

    Args:
        mask: `[features]`, true for each feature that stays.
        hidden: The units in each of the network's two hidden layers.
        bins: Those of each spline.
        affine: Whether a bounded shift and scale come before the spline, on the way to latent.
        seed: For the first weights. None draws from NumPy's global generator.
        weights: The variables of another coupling like it, to share. `copy` passes them.
        name: A name for the ops.

    >>> coupling = SplineCoupling([True, False], hidden=8)
    >>> coupling.inverse([[1.0, 2.0]]).numpy().round(3)
    array([[1., 2.]], dtype=float32)
    """

    def __init__(
        self,
        mask: Sequence[bool] | np.ndarray,
        hidden: int = 128,
        bins: int = 4,
        affine: bool = True,
        seed: int | np.random.Generator | None = None,
        weights: list[Any] | None = None,
        name: str = "spline_coupling",
    ) -> None:
        check_sizes(hidden=hidden, bins=bins)
        keep = np.asarray(mask)
        if keep.ndim != 1 or not np.isin(keep, (0, 1)).all() or keep.all():
            raise InputError(f"mask must be a vector of booleans, not all true; got {mask!r}.")
        layer = Couplings((spline_coupling(keep, int(hidden), int(bins), affine=affine),))
        first = layer.init(Initializer(generator(seed if weights is None else 0)))
        if weights is None:
            weights = list(flatten(as_variables(first)).values())
        super().__init__(layer, " ".join(flatten(first)), weights, keep.shape, name)
        parameters = {"mask": tuple(map(bool, keep)), "hidden": hidden, "bins": bins}
        parameters |= {"affine": affine, "seed": None, "weights": weights, "name": name}
        self._parameters = self._no_dependency(parameters)
