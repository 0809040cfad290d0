"""Format 3 names each kind of setting by its Python class. Later formats have a fixed tag."""

import re
from typing import Any

# Every other tag is the class's name in snake case.
_RENAMED = {
    "Chart": "embedding",
    "Columns": "table",
    "Continuous": "ffjord",
    "Custom": "user_bijector",
    "Factors": "format_3_factors",
    "Marginal": "format_2_marginal",
    "Labelled": "categorical_column",
    "Lift": "affine_coupling_step",
    "Lifting": "affine_couplings",
    "Manifold": "invertible_autoencoder",
    "Pool": "format_3_pool",
    "Pooled": "format_3_pool_conditional",
    "Pyramid": "format_3_pixel_flow",
    "Retouch": "convolutional_decoder",
    "Scale": "pixel_flow_scale",
    "Sieved": "format_3_resampled_pool",
    "Subspace": "format_3_subspace",
}


def with_tags(value: Any) -> Any:
    """The same JSON, with a tag for each `kind`."""
    if isinstance(value, list):
        return [with_tags(item) for item in value]
    if not isinstance(value, dict):
        return value
    name = value["kind"]
    tag = _RENAMED.get(name) or re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
    return {key: with_tags(item) for key, item in value.items()} | {"kind": tag}
