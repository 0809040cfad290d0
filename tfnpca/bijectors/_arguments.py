"""Checks the sizes and seeds that the flows and `SplineCoupling` are given."""

import numpy as np

from tfnpca._core.errors import InputError

# Each bin first gets `Spline.smallest_bin`, a hundredth of the range, and the network shares out
# the rest. At 100 bins there would be no rest, and at this many about a third of the range is left.
_MAX_BINS = 64


def as_generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    """None draws from NumPy's global generator, which `keras.utils.set_random_seed` seeds."""
    return np.random.default_rng(np.random.randint(2**31) if seed is None else seed)


def check_sizes(**sizes: int) -> None:
    """Refuses any that is not a whole number from 1, by its name. `bins` has its own range."""
    for name, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise InputError(f"{name} must be a whole number from 1, got {size!r}.")
        if name == "bins" and not 2 <= size <= _MAX_BINS:
            raise InputError(f"bins must be from 2 to {_MAX_BINS}, got {size}.")
