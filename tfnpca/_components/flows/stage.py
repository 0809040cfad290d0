"""Trains a `NeuralPCAFlow` in our own loop, which can stop and resume at any step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfnpca._components.flows.outputs import flow_outputs
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._core.statistics import Moments
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.external import UserFlow
from tfnpca._training.batches import Batches
from tfnpca._training.loop import Stage
from tfnpca._training.schedule import Schedule
from tfnpca.bijectors._from_layers import Chain, trainable_bijector
from tfnpca.keras_model import NeuralPCAFlow


def as_bijector(layers: tuple[Layer, ...], weights: Weights, shape: tuple[int, ...]) -> Chain:
    """The layers as a bijector with new variables. The weights go by each layer's place."""
    parts = enumerate(layers)
    return Chain([trainable_bijector(layer, weights.get(str(i), {}), shape) for i, layer in parts])


class FlowStage(Stage):
    """The model's own objective, on dequantised training rows in the frame's units."""

    name = "flow"

    def __init__(
        self, model: NeuralPCAFlow, data: TrainingData, schedule: Schedule, seed: int
    ) -> None:
        self.model = model
        self.data = data
        self.schedule = schedule
        self.progress = {}
        self.objective = replace(model.objective, batch_size=schedule.batch_size)
        self._batches = Batches(len(data.training), schedule.batch_size, seed)
        weights = model.parameters.read_weights()
        for place, layer in enumerate(self.objective.flow.layers):
            if isinstance(layer, UserFlow):  # it reads its own variables, so those are trained
                weights["flow"][str(place)] = layer.init(Initializer(np.random.default_rng(0)))
        state = self.objective.initial_state(data.loss_statistics())
        state["block"] = {"base_scale": model.base_scale.astype("f4")}
        self.initial_variables = {"weights": weights, "state": state}

    def batch(self, step: int) -> Weights:
        rng = self._batches.rng(step)
        return self.data.batch(self._batches.positions(step), rng) | self.objective.draw(rng)

    def dequantised(self, rows: Rows) -> Iterator[np.ndarray]:
        scaler = self.data.scaler
        rng = np.random.default_rng(0)
        return (scaler.transform(x) + scaler.draw_noise(len(x), rng) for x in rows.chunks())

    def output_moments(self, layers: tuple[Layer, ...], weights: Weights, rows: Rows) -> Moments:
        """Of the flow's outputs."""
        moments = Moments(self.data.scaler.features)
        for h in flow_outputs(layers, weights.get("flow", {}), self.dequantised(rows)):
            moments.add(h)
        return moments
