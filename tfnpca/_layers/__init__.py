"""Each invertible layer's mathematics, once. Importing a file here lets saved models name it."""

from tfnpca._layers import (
    block,
    chart,
    external,
    flow_density,
    flows,
    lifting,
    manifold,
    pixel_flow,
    wide,
)

__all__ = [
    "block",
    "chart",
    "external",
    "flow_density",
    "flows",
    "lifting",
    "manifold",
    "pixel_flow",
    "wide",
]
