"""Each invertible layer's mathematics, once. Importing a file here lets saved models name it."""

from tfnpca._layers import block, chart, external, flows, lifting, pool, pool_conditional, wide

__all__ = ["block", "chart", "external", "flows", "lifting", "pool", "pool_conditional", "wide"]
