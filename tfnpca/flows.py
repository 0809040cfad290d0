"""Normalizing flows, as ordinary TFP bijectors whose `inverse` maps data to latent.

Each expects data of about unit scale. Build one within a strategy's scope to mirror its variables.
A `seed` of None draws from NumPy's global generator, which `keras.utils.set_random_seed` seeds.
"""

import tensorflow_probability as tfp

from tfnpca._core.errors import InputError
from tfnpca._layers.architectures import (
    DEFAULT_BINS,
    DEFAULT_COUPLINGS,
    DEFAULT_HIDDEN,
    coupling_masks,
    multiscale,
)
from tfnpca._layers.base import Initializer
from tfnpca._layers.external import ContinuousFlow
from tfnpca.bijectors._arguments import as_generator, check_sizes
from tfnpca.bijectors._coupling import SplineCoupling
from tfnpca.bijectors._from_layers import Chain, trainable_bijector

__all__ = ["ffjord_flow", "image_flow", "spline_flow"]


def spline_flow(
    features: int,
    *,
    couplings: int = DEFAULT_COUPLINGS,
    hidden: int = DEFAULT_HIDDEN,
    bins: int = DEFAULT_BINS,
    affine: bool = True,
    seed: int | None = None,
) -> tfp.bijectors.Bijector:
    """A chain of `SplineCoupling`s on vectors. It starts as the identity.

    The masks cycle through five patterns, each followed by its opposite: every other feature, all
    but the first eight, every other pair, all but the first two, and all but the first. A pattern
    that does not split so few features is passed over.

    Args:
        features: The length of a vector.
        couplings: The number of couplings.
        hidden: The units in each of a coupling's two hidden layers.
        bins: The bins of each spline, from 2 to 64.
        affine: Whether each coupling also shifts and scales.
        seed: For the first weights.

    Returns:
        A `tfp.bijectors.Chain` on `[..., features]`, whose first coupling is nearest the data.

    Raises:
        ValueError: If a size is not a whole number in its range.

    Example:
        >>> flow = spline_flow(3, couplings=4, hidden=8, seed=0)
        >>> len(flow.bijectors)
        4
        >>> flow.inverse([[1.0, 2.0, 3.0]]).numpy().round(3)
        array([[1., 2., 3.]], dtype=float32)
    """
    check_sizes(features=features, couplings=couplings)
    rng = as_generator(seed)
    masks = coupling_masks(features, couplings)
    parts = [SplineCoupling(mask, hidden, bins, affine, rng) for mask in masks]
    return Chain(parts, name="spline_flow")


def ffjord_flow(
    features: int,
    *,
    hidden: int = 64,
    steps: int = 24,
    training_steps: int = 12,
    seed: int | None = None,
) -> tfp.bijectors.Bijector:
    """A continuous flow on vectors (Grathwohl et al., 2019). It starts as the identity.

    It runs `tfp.bijectors.FFJORD` with a fixed-step Runge-Kutta solver and the exact trace, so its
    results repeat. It inverts only as exactly as that solver.

    Args:
        features: The length of a vector.
        hidden: The units in each of the velocity's two hidden layers.
        steps: The steps of the solver.
        training_steps: Its steps while `NeuralPCAFlow` trains it. Above 16 features, training also
            estimates the trace.
        seed: For the first weights.

    Returns:
        A bijector on `[..., features]`.

    Raises:
        ValueError: If a size is not a whole number from 1.

    Example:
        >>> flow = ffjord_flow(2, hidden=8, steps=4, seed=0)
        >>> flow.forward([[1.0, 2.0]]).numpy()
        array([[1., 2.]], dtype=float32)
    """
    check_sizes(features=features, hidden=hidden, steps=steps, training_steps=training_steps)
    layer = ContinuousFlow(
        int(features), int(hidden), training_steps=int(training_steps), steps=int(steps)
    )
    weights = layer.init(Initializer(as_generator(seed)))
    return trainable_bijector(layer, weights, (layer.features,), "ffjord_flow")


def image_flow(
    shape: tuple[int, int, int],
    *,
    levels: int = 3,
    couplings: int = 7,
    hidden: int = 96,
    blocks: int = 3,
    bins: int = DEFAULT_BINS,
    seed: int | None = None,
) -> tfp.bijectors.Bijector:
    """RQ-NSF(C) (Durkan et al., 2019), by default at the size that Li and Hooi use.

    Each level halves the image's sides, and then repeats ActNorm, a 1×1 convolution and a spline
    coupling. The latent values have the images' shape, with the finest level's first.

    Args:
        shape: `(height, width, channels)`. Each side must divide by `2 ** levels`.
        levels: How many times the sides are halved.
        couplings: The couplings of each level.
        hidden: The channels of a coupling's network.
        blocks: The residual blocks of that network.
        bins: The bins of each spline, from 2 to 64.
        seed: For the first weights.

    Returns:
        A bijector on `[..., height, width, channels]`.

    Raises:
        ValueError: If the sides do not divide, or a size is not a whole number in its range.

    Example:
        >>> import numpy as np
        >>> flow = image_flow((8, 8, 1), levels=2, couplings=1, hidden=8, blocks=1, seed=0)
        >>> flow.inverse(np.zeros((5, 8, 8, 1), "float32")).shape
        TensorShape([5, 8, 8, 1])
    """
    check_sizes(levels=levels, couplings=couplings, hidden=hidden, blocks=blocks, bins=bins)
    sides = tuple(map(int, shape))
    if len(sides) != 3 or sides[0] % 2**levels or sides[1] % 2**levels:
        raise InputError(
            f"shape must be (height, width, channels), with sides that divide by {2**levels}; got "
            f"{sides}. Pad the images, or use fewer levels."
        )
    height, width, channels = sides
    check_sizes(height=height, width=width, channels=channels)
    layer = multiscale(sides, levels, couplings, hidden, blocks, bins)
    weights = layer.init(Initializer(as_generator(seed)))
    return trainable_bijector(layer, weights, sides, "image_flow")
