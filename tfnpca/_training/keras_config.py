"""A flow of our bijectors as JSON, for a Keras model's config. Keras saves the weights itself."""

from typing import Any

import numpy as np
import tensorflow_probability as tfp

from tfnpca._core.specs import from_json, nest, to_json
from tfnpca._layers.external import UserFlow
from tfnpca.bijectors._coupling import SplineCoupling
from tfnpca.bijectors._from_layers import Chain, LayerBijector, trainable_bijector
from tfnpca.bijectors._to_layers import chained


def flow_to_config(flow: tfp.bijectors.Bijector) -> list[dict[str, Any]]:
    return [_part_to_config(part) for part in chained(flow)]


def _part_to_config(part: tfp.bijectors.Bijector) -> dict[str, Any]:
    if isinstance(part, SplineCoupling):
        return {name: part.parameters[name] for name in ("mask", "hidden", "bins", "affine")}
    if not isinstance(part, LayerBijector) or isinstance(part.layer, UserFlow):
        raise NotImplementedError(
            f"Keras can save only tfnpca's own flows, and this one has a {type(part).__name__}. "
            "Use save_weights, or export."
        )
    pairs = zip(part.names.split(), part.weights, strict=True)
    weights = [[name, weight.shape.as_list(), weight.dtype.name] for name, weight in pairs]
    return {"layer": to_json(part.layer), "weights": weights, "event_shape": part.event_shape}


def flow_from_config(config: list[dict[str, Any]]) -> tfp.bijectors.Bijector:
    return Chain([_part_from_config(part) for part in config])


def _part_from_config(config: dict[str, Any]) -> tfp.bijectors.Bijector:
    if "mask" in config:
        return SplineCoupling(**config, seed=0)
    weights = nest({name: np.zeros(shape, dtype) for name, shape, dtype in config["weights"]})
    return trainable_bijector(from_json(config["layer"]), weights, config["event_shape"])
