"""A flow of our bijectors as JSON, for a Keras model's config. Keras saves the weights itself."""

from collections.abc import Sequence
from typing import Any, TypedDict, cast

import numpy as np
import tensorflow_probability as tfp

from tfnpca._core.specs import from_json, nest, to_json
from tfnpca._layers.external import UserFlow
from tfnpca.bijectors._coupling import SplineCoupling
from tfnpca.bijectors._from_layers import Chain, LayerBijector, trainable_bijector
from tfnpca.bijectors._to_layers import chained


class CouplingConfig(TypedDict):
    """The arguments of a `SplineCoupling`."""

    mask: Sequence[bool]
    hidden: int
    bins: int
    affine: bool


class LayerConfig(TypedDict):
    """Any other of our bijectors. Each entry of `weights` is a name, a shape and a dtype."""

    layer: dict[str, Any]
    weights: list[list[Any]]
    event_shape: tuple[int, ...]


BijectorConfig = CouplingConfig | LayerConfig


def flow_to_config(flow: tfp.bijectors.Bijector) -> list[BijectorConfig]:
    """One entry for each part of the chain, from the data's side."""
    return [_to_config(bijector) for bijector in chained(flow)]


def flow_from_config(config: list[BijectorConfig]) -> tfp.bijectors.Bijector:
    """A flow with new variables, for Keras to load the weights into."""
    return Chain([_from_config(entry) for entry in config])


def _to_config(bijector: tfp.bijectors.Bijector) -> BijectorConfig:
    if isinstance(bijector, SplineCoupling):
        arguments = {name: bijector.parameters[name] for name in CouplingConfig.__annotations__}
        return cast(CouplingConfig, arguments)
    if not isinstance(bijector, LayerBijector) or isinstance(bijector.layer, UserFlow):
        raise NotImplementedError(
            "Keras can save only tfnpca's own flows, and this one has a "
            f"{type(bijector).__name__}. Use save_weights, or export."
        )
    weights = [
        [name, weight.shape.as_list(), weight.dtype.name]
        for name, weight in zip(bijector.names.split(), bijector.weights, strict=True)
    ]
    event_shape = cast(tuple[int, ...], bijector.event_shape)
    return LayerConfig(layer=to_json(bijector.layer), weights=weights, event_shape=event_shape)


def _from_config(config: BijectorConfig) -> tfp.bijectors.Bijector:
    if "mask" in config:
        return SplineCoupling(**cast(CouplingConfig, config), seed=0)
    layer = cast(LayerConfig, config)
    zeros = {name: np.zeros(shape, dtype) for name, shape, dtype in layer["weights"]}
    return trainable_bijector(from_json(layer["layer"]), nest(zeros), layer["event_shape"])
