"""Makes `NeuralPCA.flow_`: a fitted model's normalizing flow, as the Keras model that trains it."""

import numpy as np

from tfnpca._components.flows.stage import trainable_flow
from tfnpca._core.specs import Weights
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._layers.flow_model import BlockStatistics
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.scaler import Scaler
from tfnpca._model.distribution import copy_layers
from tfnpca._model.model import Model
from tfnpca.keras_model import NeuralPCAFlow


def keras_flow(model: Model, variant: str) -> NeuralPCAFlow:
    """The flow starts with the model's scaler, so the Keras model takes the data as it is.

    Args:
        model: One whose layers are a flow and the PCA block, or whose density has such layers.
        variant: The paper's variant that those layers were trained as.
    """
    if isinstance(model.density, FlowDensity):  # an image model's density is a flow of its own
        layers = model.density.flow.layers
        weights = model.weights["density"]["flow"]
        base_scale = model.weights["density"]["scale"]
        variant = "baseline"
    else:
        layers = model.layers
        weights = model.weights
        base_scale = model.spread

    # The last two layers are the PCA block, which the Keras model holds apart from its flow.
    flow_layers = layers[:-2]
    flow_weights = [weights.get(str(place), {}) for place in range(len(flow_layers))]
    if flow_layers and isinstance(flow_layers[0], UserFlow):
        copied = copy_layers(model)
        flow_layers = copied.layers[:-2]
        flow_weights[0] = copied.variables["0"]
    batch_norm = weights[str(len(flow_layers))]
    rotation = weights[str(len(flow_layers) + 1)]
    block = BlockStatistics(**batch_norm, **rotation, base_scale=base_scale)

    all_weights = [_as_batch_norm(model.scaler), *flow_weights]
    by_place = {str(place): layer_weights for place, layer_weights in enumerate(all_weights)}
    bijector = trainable_flow((BatchNorm(), *flow_layers), by_place, model.scaler.padded)

    result = NeuralPCAFlow(
        bijector,
        model.scaler.padded,
        variant=variant,
        base_scale=None if variant == "baseline" else base_scale,
    )
    if result.block.batch_norm:  # so that further training starts from this model
        log_scale = np.log(block.scale).astype(np.float32)
        result.parameters.write_weights({"block": {"log_scale": log_scale}})
    result.parameters.freeze(block)
    return result


def _as_batch_norm(scaler: Scaler) -> Weights:
    """The weights of a frozen BatchNorm that changes units as the scaler does."""
    return {"mean": scaler.offset, "variance": np.ones(scaler.features), "scale": 1 / scaler.unit}
