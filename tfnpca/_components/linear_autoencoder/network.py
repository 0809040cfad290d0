"""The linear autoencoder as a Keras model, which is `PCAAutoencoder.model_`."""

from typing import Any

import keras

from tfnpca._core.arrays import Array, Operand


def orthogonality_penalty(kernel: Array, active: Operand = 1.0) -> Array:
    """`‖WᵀW - diag(active)‖²`. It is squared: never negative, and smooth at its minimum."""
    gram = keras.ops.matmul(keras.ops.transpose(kernel), kernel)
    identity = keras.ops.eye(keras.ops.shape(gram)[0], dtype=gram.dtype)
    return keras.ops.sum(keras.ops.square(gram - identity * active))


@keras.saving.register_keras_serializable(package="tfnpca")
class LinearAutoencoder(keras.Model):
    """`decode(encode(x))`, with `encode(x) = (x - mean) / scale @ encoder`. It is in float64.

    Args:
        features: The size of a row.
        components: The size of a code.
        tied: Whether the decoder is the encoder's transpose.
        orthogonal: Whether a call adds each kernel's `orthogonality_penalty` to the loss.
        unit_length: Whether each vector is scaled to length 1 after every step.
        **options: Further arguments of `keras.Model`.

    Attributes:
        kernels: The encoder and then any separate decoder, each `[features, components]`.
        mean: `[features]`, not trained.
        scale: `[features]`, not trained.
    """

    def __init__(
        self,
        features: int,
        components: int,
        *,
        tied: bool = True,
        orthogonal: bool = True,
        unit_length: bool = True,
        **options: Any,
    ) -> None:
        options.setdefault("dtype", "float64")
        super().__init__(**options)
        self._features = features
        self._components = components
        self._tied = tied
        self._orthogonal = orthogonal
        self._unit_length = unit_length

        constraint = keras.constraints.UnitNorm(axis=0) if unit_length else None
        names = ["encoder"] if tied else ["encoder", "decoder"]
        self.kernels = [
            self.add_weight((features, components), "zeros", constraint=constraint, name=name)
            for name in names
        ]
        self.mean = self.add_weight((features,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((features,), "ones", trainable=False, name="scale")
        self.built = True

    def encode(self, x: Array) -> Array:
        """`[rows, components]`: the codes of `[rows, features]`."""
        return keras.ops.matmul((x - self.mean) / self.scale, self.kernels[0])

    def decode(self, z: Array) -> Array:
        """`[rows, features]`: the rows for any number of leading components."""
        decoder = keras.ops.transpose(self.kernels[-1])[: keras.ops.shape(z)[1]]
        return keras.ops.matmul(z, decoder) * self.scale + self.mean

    def call(self, x: Array) -> Array:
        if self._orthogonal:
            for kernel in self.kernels:
                self.add_loss(orthogonality_penalty(kernel))
        return self.decode(self.encode(x))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "features": self._features,
            "components": self._components,
            "tied": self._tied,
            "orthogonal": self._orthogonal,
            "unit_length": self._unit_length,
        }
