"""Each invertible layer's mathematics, written once for NumPy, TensorFlow and ONNX.

A saved model names its layers by tag, and a tag is known once its file has been imported.
"""

from tfnpca._layers import (
    architectures,
    external,
    flow_density,
    image_autoencoder,
    linear,
    pixel_flow,
    tables,
    wide,
)

__all__ = [
    "architectures",
    "external",
    "flow_density",
    "image_autoencoder",
    "linear",
    "pixel_flow",
    "tables",
    "wide",
]
