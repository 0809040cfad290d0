"""A spline coupling as a TFP bijector."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfnpca._core.errors import InputError
from tfnpca._core.specs import flatten
from tfnpca._layers.architectures import DEFAULT_BINS, DEFAULT_HIDDEN, spline_coupling
from tfnpca._layers.base import Initializer
from tfnpca._layers.coupling import Couplings
from tfnpca.bijectors._arguments import as_generator, check_sizes
from tfnpca.bijectors._from_layers import LayerBijector, as_variables


class SplineCoupling(LayerBijector):
    """A rational-quadratic spline coupling of vectors (Durkan et al., 2019).

    The features in `mask` stay as they are. A network of them gives each other feature its own
    `tfp.bijectors.RationalQuadraticSpline` on (-3, 3), outside which a value is left alone. It
    starts as the identity. Both directions take one pass, on `[..., features]`, and it never
    caches.

    Args:
        mask: `[features]`, true for each feature that stays.
        hidden: The units in each of the network's two hidden layers.
        bins: The bins of each spline, from 2 to 64.
        affine: Whether a bounded shift and scale come before the spline, on the way to latent.
        seed: For the first weights. None draws from NumPy's global generator.
        weights: The variables of another coupling like it, to share. `copy` passes them.
        name: A name for the ops.

    Raises:
        ValueError: If `mask` is not a vector of booleans with a false one among them, or a size is
            out of its range.

    Example:
        >>> coupling = SplineCoupling([True, False], hidden=8)
        >>> coupling.inverse([[1.0, 2.0]]).numpy().round(3)
        array([[1., 2.]], dtype=float32)
    """

    def __init__(
        self,
        mask: Sequence[bool] | np.ndarray,
        hidden: int = DEFAULT_HIDDEN,
        bins: int = DEFAULT_BINS,
        affine: bool = True,
        seed: int | np.random.Generator | None = None,
        weights: list[tf.Variable] | None = None,
        name: str = "spline_coupling",
    ) -> None:
        check_sizes(hidden=hidden, bins=bins)
        keep = np.asarray(mask)
        if keep.ndim != 1 or not np.isin(keep, (0, 1)).all() or keep.all():
            raise InputError(f"mask must be a vector of booleans, not all true; got {mask!r}.")
        layer = Couplings((spline_coupling(keep, int(hidden), int(bins), affine=affine),))

        if weights is None:
            first_weights = layer.init(Initializer(as_generator(seed)))
            weights = list(flatten(as_variables(first_weights)).values())
        else:  # only their names are needed, so the caller's generator is left alone
            first_weights = layer.init(Initializer(as_generator(0)))
        super().__init__(layer, " ".join(flatten(first_weights)), weights, keep.shape, name)

        # TFP's `copy` passes these to the constructor, so they must be ours and not the parent's.
        parameters = {
            "mask": tuple(map(bool, keep)),
            "hidden": hidden,
            "bins": bins,
            "affine": affine,
            "seed": None,
            "weights": weights,
            "name": name,
        }
        self._parameters = self._no_dependency(parameters)
