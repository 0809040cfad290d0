"""Trains a `NeuralPCAFlow` in our own loop, which unlike Keras's can resume at any step."""

from dataclasses import replace

import numpy as np

from tfnpca._components.flows.outputs import flow_outputs
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Batch, Weights
from tfnpca._core.statistics import Moments
from tfnpca._layers.base import Layer
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._training.batches import ShuffledBatches
from tfnpca._training.loop import Stage
from tfnpca._training.schedule import Schedule
from tfnpca.bijectors._from_layers import Chain, trainable_bijector
from tfnpca.keras_model import NeuralPCAFlow


def trainable_flow(layers: tuple[Layer, ...], weights: Weights, shape: tuple[int, ...]) -> Chain:
    """The layers as a bijector on rows of `shape`, with new variables that start at `weights`."""
    bijectors = [
        trainable_bijector(layer, weights.get(str(place), {}), shape)
        for place, layer in enumerate(layers)
    ]
    return Chain(bijectors)


class FlowStage(Stage):
    """The model's own objective, on the training rows, scaled and dequantised.

    Args:
        model: Gives the objective and the first weights.
        data: Gives the batches.
        schedule: The training's steps and learning rate.
        seed: The seed of the batches.
    """

    name = "flow"

    def __init__(
        self, model: NeuralPCAFlow, data: TrainingData, schedule: Schedule, seed: int
    ) -> None:
        self.model = model
        self.data = data
        self.schedule = schedule
        self.progress = {}
        self.objective = replace(model.objective, batch_size=schedule.batch_size)
        self._batches = ShuffledBatches(len(data.training), schedule.batch_size, seed)

        weights = model.parameters.read_weights()
        if any(isinstance(layer, UserFlow) for layer in self.objective.flow.layers):
            # A user's bijector reads its own variables, so those are trained and not copies.
            weights["flow"] = model.parameters.weights["flow"]
        state = self.objective.initial_state(data.loss_statistics())
        state["block"] = {"base_scale": model.base_scale.astype(np.float32)}
        self.initial_variables = {"weights": weights, "state": state}

    def batch(self, step: int) -> Batch:
        rng = self._batches.rng(step)
        rows = self.data.batch(self._batches.positions(step), rng)
        return rows | self.objective.draw(rng)

    def output_moments(self, layers: tuple[Layer, ...], weights: Weights, rows: Rows) -> Moments:
        """The moments of what the flow `layers`, with the stage's `weights`, make of the rows."""
        moments = Moments(self.data.scaler.features)
        for h in flow_outputs(layers, weights.get("flow", {}), self.data.dequantised(rows)):
            moments.add(h)
        return moments

    def frozen_model(self, weights: Weights, block: BlockStatistics) -> FlowModel:
        """The fitted model that has the stage's `weights`, and these statistics in its block."""
        parameters = self.model.parameters
        parameters.write_weights(weights)
        parameters.freeze(block)
        return parameters.as_model(self.data.scaler)
