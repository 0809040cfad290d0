"""A fitted model's normalizing flow, as the Keras model that was trained."""

import numpy as np

from tfnpca._components.flows.stage import as_bijector
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._layers.flow_model import BlockStatistics
from tfnpca._layers.linear import BatchNorm
from tfnpca._model.distribution import layer_variables
from tfnpca._model.model import Model
from tfnpca.keras_model import NeuralPCAFlow


def keras_flow(model: Model, variant: str) -> NeuralPCAFlow:
    """Its flow starts with the model's fixed change of units, so it takes the data as it is."""
    layers, weights, base_scale = model.layers, model.weights, model.spread
    if isinstance(model.density, FlowDensity):
        layers = model.density.flow.layers
        weights = model.weights["density"]["flow"]
        base_scale = model.weights["density"]["scale"]
        variant = "baseline"
    *flow, _, _ = layers
    own = [weights.get(str(place), {}) for place in range(len(flow))]
    if flow and isinstance(flow[0], UserFlow):
        own[0] = layer_variables(model)["0"]

    scaler = model.scaler
    units = {"mean": scaler.offset, "variance": np.ones(scaler.features), "scale": 1 / scaler.unit}
    numbered = {str(place): w for place, w in enumerate([units, *own])}
    bijector = as_bijector((BatchNorm(), *flow), numbered, scaler.padded)
    block = BlockStatistics(
        **weights[str(len(flow))], **weights[str(len(flow) + 1)], base_scale=base_scale
    )

    trained_on = None if variant == "baseline" else base_scale
    result = NeuralPCAFlow(bijector, scaler.padded, variant=variant, base_scale=trained_on)
    if result.block.batch_norm:  # so that further training starts from this model
        result.parameters.write_weights({"block": {"log_scale": np.log(block.scale).astype("f4")}})
    result.parameters.freeze(block)
    return result
