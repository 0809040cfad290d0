"""Each invertible layer's mathematics, written once for NumPy, TensorFlow and ONNX.

- `base`: the contract of a `Layer`, and how to add one. Start there.
- `flow_model`: a fitted flow as data, with its `scaler` and its `density`.
- `linear`, `wide`: BatchNorm and the rotations.
- `coupling`, `spline`, `networks`: spline couplings on vectors.
- `tables`, `subspace`: the layers of a table's components.
- `image_autoencoder`, `pixel_flow`, `flow_density`: an image model's components and density.
- `multiscale`, `external`: the flows that only TensorFlow runs, which `graph` lets NumPy call.
- `architectures`: whole flows, put together from these.

A saved model names its layers by tag, and a tag is known once its file has been imported. So each
file with a tagged class is imported here.
"""

from tfnpca._layers import (  # noqa: F401
    base,
    coupling,
    density,
    external,
    flow_density,
    image_autoencoder,
    linear,
    multiscale,
    networks,
    pixel_flow,
    spline,
    subspace,
    tables,
    wide,
)
