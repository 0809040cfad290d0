"""The Keras 3 model."""

from typing import Any

import keras


def orthogonality_penalty(kernel: Any, active: Any = 1.0) -> Any:
    """`‖WᵀW - diag(active)‖²`. It is squared: never negative, and smooth at its minimum."""
    gram = keras.ops.matmul(keras.ops.transpose(kernel), kernel)
    identity = keras.ops.eye(keras.ops.shape(gram)[0], dtype=gram.dtype)
    return keras.ops.sum(keras.ops.square(gram - identity * active))


@keras.saving.register_keras_serializable(package="tfnpca")
class LinearAutoencoder(keras.Model):
    """`decode(encode(x))`, with `encode(x) = (x - mean) / scale @ encoder`.

    Both kernels are `[features, components]`. With `tied` they are one variable.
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
        super().__init__(**{"dtype": "float64", **options})
        self._settings = {"features": features, "components": components, "tied": tied}
        self._settings |= {"orthogonal": orthogonal, "unit_length": unit_length}
        self._orthogonal = orthogonal
        constraint = keras.constraints.UnitNorm(axis=0) if unit_length else None
        self.kernels = [
            self.add_weight((features, components), "zeros", constraint=constraint, name=name)
            for name in ("encoder", "decoder")[: 1 if tied else 2]
        ]
        self.mean = self.add_weight((features,), "zeros", trainable=False, name="mean")
        self.scale = self.add_weight((features,), "ones", trainable=False, name="scale")
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._settings}

    def encode(self, x: Any) -> Any:
        return keras.ops.matmul((x - self.mean) / self.scale, self.kernels[0])

    def decode(self, z: Any) -> Any:
        """Takes any number of leading components."""
        kernel = keras.ops.transpose(self.kernels[-1])[: keras.ops.shape(z)[1]]
        return keras.ops.matmul(z, kernel) * self.scale + self.mean

    def call(self, x: Any) -> Any:
        for kernel in self.kernels if self._orthogonal else ():
            self.add_loss(orthogonality_penalty(kernel))
        return self.decode(self.encode(x))
