"""The component stage for images: an invertible autoencoder, trained to reconstruct from any k."""

from dataclasses import fields, replace

import numpy as np
import tensorflow as tf

from tfnpca._components.flows.outputs import flow_outputs
from tfnpca._components.images.descriptor import describe, most_alike
from tfnpca._components.metrics import doubling, errors
from tfnpca._components.selection import Scores, ValidatedStage, gain
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._core.statistics import Moments, orient, principal_axes, scaled
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.image_autoencoder import CodeOnly, ImageAutoencoder
from tfnpca._layers.linear import Affine
from tfnpca._training.batches import Batches
from tfnpca._training.losses.base import Encoded, LossTerm
from tfnpca._training.losses.neighbours import Neighbours
from tfnpca._training.losses.whiteness import Whiteness
from tfnpca._training.objective import Objective, TrainingBlock
from tfnpca._training.run import Run


def principal_basis(data: TrainingData, leading: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that read the leading principal coordinates, and that write them back."""
    gain = data.scaler.error_scale
    values, axes = principal_axes(scaled(data.covariance, gain))
    spread, axes = np.sqrt(values[:leading]), axes[:, :leading]
    if len(data.scaler.shape) == 3:
        # Halfway to whitened: the networks still see which of an image's components are large.
        spread = 1.5 * np.sqrt(spread * gain[0])
    return gain[:, None] * axes / spread, spread[:, None] * axes.T / gain


def _earlier_weights(model: FlowModel, gain: np.ndarray) -> Weights:
    """An image model's, without the whitening of its code, and for a frame with this gain."""
    weights = model.weights["0"]
    change = gain / model.scaler.error_scale
    return weights | {
        "inner": weights["inner"].get("0", {}),
        "read": weights["read"] * change[:, None],
        "write": weights["write"] / change,
    }


class Standardized(TrainingBlock):
    """Divides the code by the standard deviations that it starts with."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Encoded:
        z = h / state["spread"]
        return Encoded(z, lambda cut: cut * state["spread"], 0.0, z)


class ImageAutoencoderStage(ValidatedStage):
    name = "components"

    def __init__(
        self,
        layer: ImageAutoencoder,
        seen: int,
        terms: tuple[LossTerm, ...],
        data: TrainingData,
        run: Run,
    ) -> None:
        super().__init__(data.fitter.schedule, run.monitor)
        self._layer, self._data = layer, data
        fitter, rows, scaler = data.fitter, data.training, data.scaler
        size = fitter.schedule.batch_size
        terms = tuple(
            term for term in terms if size >= 4 or not isinstance(term, Neighbours | Whiteness)
        )
        self._described = describe(rows, data.training_statistics)
        paired = any(isinstance(term, Neighbours) for term in terms)
        neighbours = most_alike(self._described) if paired else None
        self._batches = Batches(len(rows), size, fitter.seed, neighbours)
        code = CodeOnly(*(getattr(layer, field.name) for field in fields(layer)))
        self.objective = Objective(Stack((code,)), Standardized(), terms, size)

        covariance = scaled(data.covariance, scaler.error_scale)
        if run.warm_start and not run.warm_start.model.linear:
            earlier = run.warm_start.model
            weights = _earlier_weights(earlier, scaler.error_scale)
            self._axes = earlier.axes(scaler.features)
            variances = np.sum(covariance @ self._axes * self._axes, axis=0)
            self._values = np.maximum.accumulate(variances[::-1])[::-1]
        else:
            read, write = principal_basis(data, seen)
            weights = layer.init(Initializer(np.random.default_rng([fitter.seed, 0])))
            weights |= {"read": read, "write": write[: layer.head]}
            self._values, self._axes = principal_axes(covariance)
        read = weights["read"]
        for name, level in (
            ("low", data.statistics.low.min()),
            ("high", data.statistics.high.max()),
        ):
            weights[name] = (level - scaler.offset) / scaler.unit
        spread = np.sqrt(np.diag(read.T @ data.covariance @ read)[: layer.head])
        statistics = data.loss_statistics(self._described.shape[1])
        state = self.objective.initial_state(
            statistics._replace(unit=statistics.unit[: layer.head])
        )
        state["block"] = {"spread": spread.astype("f4")}
        self.initial_variables = {"weights": {"flow": {"0": weights}}, "state": state}

        self.ks = doubling(min(fitter.components or layer.head, layer.head))
        self.baseline = self._errors(data.baseline)

    def batch(self, step: int) -> Weights:
        positions, rng = self._batches.positions(step), self._batches.rng(step)
        batch = self._data.batch(positions, rng) | self.objective.draw(rng)
        return batch | {"descriptors": np.asarray(self._described[positions])}

    def _errors(self, model: FlowModel) -> Scores:
        """The density has its own stage, so it counts for nothing here."""
        found = errors(model, self._data.held_out, self.ks)
        return Scores(found, *np.zeros((2, len(found))))

    def calibrate(self, weights: Weights, rows: Rows | None = None) -> FlowModel:
        """Whitens the code, gives it PCA's variances, and rotates the rest to its principal axes.

        Args:
            weights: Those of the stage.
            rows: Those that give the moments. By default, a sample of the training rows.
        """
        scaler, layer, w = self._data.scaler, self._layer, weights["flow"]["0"]
        rows, k = rows or self._data.training.sample(4000), layer.head
        moments, rng = Moments(scaler.features), np.random.default_rng(0)
        inputs = (scaler.transform(x) + scaler.draw_noise(len(x), rng) for x in rows.chunks())
        for h in flow_outputs((layer,), {"0": w}, inputs):
            moments.add(h)
        read, others = w["read"][:, :k], self._axes[:, k:]
        rest, turn = principal_axes(
            others.T @ scaled(moments.covariance, scaler.error_scale) @ others
        )
        variances = np.r_[np.maximum(self._values[:k], rest[0]), np.maximum(rest, 1e-12 * rest[0])]
        # With Cholesky's factor each component is changed only by those before it.
        factor = np.linalg.cholesky(read.T @ moments.covariance @ read + 1e-12 * np.eye(k)).T
        size = np.sqrt(variances[:k]) / np.linalg.norm(w["write"] * scaler.error_scale, axis=1)
        code = {"matrix": np.linalg.inv(factor) * size, "inverse": factor / size[:, None]}
        code |= {"mean": moments.mean @ read, "log_det": np.log(size / np.diag(factor)).sum()}

        rotation = np.hstack([self._axes[:, :k], orient(others @ turn)])
        variance = np.maximum(np.square(rotation) @ variances / scaler.error_scale**2, 1e-20)
        mean = moments.mean - moments.mean @ read @ w["write"]
        block = BlockStatistics(
            mean, variance, scaler.error_scale * np.sqrt(variance), rotation, np.sqrt(variances)
        )
        whitened = replace(layer, inner=Stack((layer.inner, Affine())))
        w = w | {"inner": {"0": w.get("inner", {}), "1": code}}
        return FlowModel.of(scaler, (whitened,), {"0": w}, block)

    def scores(self, weights: Weights) -> Scores:
        return self._errors(self.calibrate(weights))

    def gain_of(self, scores: Scores) -> float:
        return gain(scores, self.baseline, 1.0, self._layer.features)
