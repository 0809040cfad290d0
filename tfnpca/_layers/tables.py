"""The layers that turn a table's principal coordinates into its components.

    coordinates → autoencoder (on the leading ones) → centring → regressions → scaling

Both kinds of layer are couplings. Dropping a component leaves a residual at zero, and decoding then
puts a prediction in its place.
"""

from itertools import pairwise

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Layer, Stack, bounded, split
from tfnpca._layers.networks import Dense, silu

_RELU_VARIANCE = 2  # He's initialisation, since a SiLU passes about half of its input's variance


class Autoencoder(Layer, tag="coupling_autoencoder"):
    """An autoencoder that is a bijection: it gives a code, and the residuals of its decoder.

    Two affine couplings turn the first `code_size` coordinates into the code, a half at a time and
    each given all the other coordinates. An additive coupling then subtracts from the other
    coordinates what the code predicts. This is the lifting scheme (Sweldens, 1996): update, then
    predict. It starts as the identity.

    Attributes:
        code_size: The length of the code.
        width: The number of coordinates.
        network: The shape of each coupling's.
        max_log_scale: Bounds each coupling's scale, and so how far decoding can magnify an error.

    Weights:
        unit: `[width]`. The networks see the coordinates divided by it.
        encoder0, encoder1: The affine couplings' networks. A code of one has only the first.
        decoder: The additive coupling's network.
    """

    code_size: int
    width: int
    network: Dense
    max_log_scale: float = 1.0

    @property
    def _halves(self) -> list[tuple[int, int]]:
        """Where each half of the code starts and stops."""
        edges = sorted({0, self.code_size // 2, self.code_size})
        return list(pairwise(edges))

    def init(self, start: Initializer) -> Weights:
        """`start.spread` has the coordinates' standard deviations."""
        assert start.spread is not None
        # Halfway to whitened: weak coordinates are visible, and still count for less.
        unit = np.sqrt(start.spread * start.spread.max())
        spread = start.spread / unit
        weights: Weights = {"unit": unit}
        for place, (low, high) in enumerate(self._halves):
            others = np.delete(spread, slice(low, high))
            weights[f"encoder{place}"] = self._first_weights(start.rng, others, 2 * (high - low))
        residuals = self.width - self.code_size
        weights["decoder"] = self._first_weights(start.rng, spread[: self.code_size], residuals)
        return weights

    def _first_weights(self, rng: np.random.Generator, spread: np.ndarray, outputs: int) -> Weights:
        """For inputs of this spread. Random biases put the first units' bends across the data."""
        weights = self.network.init(rng, len(spread), outputs, _RELU_VARIANCE)
        weights["kernel0"] /= np.sqrt(np.mean(spread**2), dtype="f4")
        weights["bias0"] = rng.standard_normal(self.network.hidden, "f4")
        return weights

    def _parts(self, xp: ArrayNamespace, w: Weights, x: Array) -> list[Array]:
        """The halves of the code and then the other coordinates, in the networks' units."""
        sizes = [high - low for low, high in self._halves]
        return split(xp, x / w["unit"], [*sizes, self.width - self.code_size], axis=1)

    def _shift_and_log_scale(
        self, xp: ArrayNamespace, w: Weights, parts: list[Array], place: int
    ) -> tuple[Array, Array]:
        """For the half of the code at this place, from all the other parts."""
        others = xp.concat([*parts[:place], *parts[place + 1 :]], axis=1)
        outputs = self.network(xp, w[f"encoder{place}"], others)
        size = parts[place].shape[1]
        shift, log_scale = split(xp, outputs, [size, size], axis=1)
        return shift, bounded(xp, log_scale, self.max_log_scale)

    def _encode(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array, Array]:
        """The code and the other coordinates in the networks' units, and the log-det."""
        parts = self._parts(xp, w, x)
        log_det: Array | float = 0.0
        for place in range(len(self._halves)):
            shift, log_scale = self._shift_and_log_scale(xp, w, parts, place)
            parts[place] = parts[place] * xp.exp(log_scale) + shift
            log_det = log_det + xp.sum(log_scale, axis=1)
        return xp.concat(parts[:-1], axis=1), parts[-1], log_det

    def code(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        """The first columns of `inverse_and_log_det`, without running the decoder."""
        code, _, _ = self._encode(xp, w, x)
        return code * w["unit"][: self.code_size]

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        code, others, log_det = self._encode(xp, w, x)
        residuals = others - self.network(xp, w["decoder"], code)
        return xp.concat([code, residuals], axis=1) * w["unit"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        parts = self._parts(xp, w, z)
        code = xp.concat(parts[:-1], axis=1)
        parts[-1] = parts[-1] + self.network(xp, w["decoder"], code)
        for place in reversed(range(len(self._halves))):
            shift, log_scale = self._shift_and_log_scale(xp, w, parts, place)
            parts[place] = (parts[place] - shift) * xp.exp(-log_scale)
        return xp.concat(parts, axis=1) * w["unit"]


class Regression(Layer, tag="regression"):
    """Subtracts from the coordinates from `first_target` on what the first `inputs` predict.

    The prediction is linear in fixed random features.

    Attributes:
        known: How many of the inputs an earlier regression has used. The prediction is zero while
            the others are, so it adds no error when only those are kept.
        inputs: How many leading coordinates predict.
        first_target: The first coordinate that is predicted.
        limit: The inputs saturate here, in standard deviations.

    Weights:
        spread: `[inputs]`, their standard deviations.
        directions: `[inputs, features]`, random.
        offsets: `[features]`, random.
        slopes: `[features, targets]`.
        intercept: `[targets]`.
    """

    known: int
    inputs: int
    first_target: int
    limit: float = 4.0

    def features(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        """`[rows, features]`: what the prediction is linear in."""
        inputs = bounded(xp, x[:, : self.inputs] / w["spread"], self.limit)
        features = silu(xp, inputs @ w["directions"] + w["offsets"])
        if not self.known:
            return features
        known = inputs[:, : self.known] @ w["directions"][: self.known]
        return features - silu(xp, known + w["offsets"])

    def _predict(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        return self.features(xp, w, x) @ w["slopes"] + w["intercept"]

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        residuals = x[:, self.first_target :] - self._predict(xp, w, x)
        return xp.concat([x[:, : self.first_target], residuals], axis=1), 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        targets = z[:, self.first_target :] + self._predict(xp, w, z)
        return xp.concat([z[:, : self.first_target], targets], axis=1)


class TableComponents(Layer, tag="table_components"):
    """The whole chain, from principal coordinates to components.

    Attributes:
        width: How many leading coordinates go through the flow. It is 0 if there is no flow.
        flow: Usually an `Autoencoder`.
        regressions: `Regression`s on all the coordinates, once they are centred.

    Weights:
        rotation: `[width, width]`, which first turns the leading coordinates to the flow's axes.
        mean: `[coordinates]`, of the flow's outputs.
        scale: `[coordinates]`, what the result is multiplied by.
        flow, regressions: Those of the two parts.
    """

    width: int
    flow: Layer
    regressions: Stack

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        log_det = xp.sum(xp.log(w["scale"]), axis=0)
        if self.width:
            leading = x[:, : self.width] @ w["rotation"]
            leading, flow_log_det = self.flow.inverse_and_log_det(xp, w["flow"], leading)
            x = xp.concat([leading, x[:, self.width :]], axis=1)
            log_det = log_det + flow_log_det
        z, _ = self.regressions.inverse_and_log_det(xp, w.get("regressions", {}), x - w["mean"])
        return z * w["scale"], log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        x = self.regressions.forward(xp, w.get("regressions", {}), z / w["scale"]) + w["mean"]
        if not self.width:
            return x
        leading = self.flow.forward(xp, w["flow"], x[:, : self.width])
        return xp.concat([leading @ xp.transpose(w["rotation"]), x[:, self.width :]], axis=1)
