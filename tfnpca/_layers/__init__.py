"""Each invertible layer's mathematics, once. Importing a file here lets saved models name it."""

from tfnpca._layers import block, coupling, density, external, marginal, multiscale, subspace

__all__ = ["block", "coupling", "density", "external", "marginal", "multiscale", "subspace"]
