"""Each invertible layer's mathematics, once. Importing a file here lets saved models name it."""

from tfnpca._layers import (
    block,
    external,
    flow_density,
    flows,
    manifold,
    pixel_flow,
    tables,
    wide,
)

__all__ = [
    "block",
    "external",
    "flow_density",
    "flows",
    "manifold",
    "pixel_flow",
    "tables",
    "wide",
]
