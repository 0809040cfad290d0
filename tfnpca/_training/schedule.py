"""The settings of a stage's optimizer, and its learning rate at each step.

Every fitter holds these, even one that takes no step, so this module needs no TensorFlow. The
update rules are in `optimizers.py`.
"""

import math

import numpy as np

from tfnpca._core.specs import Spec, saved_as


class AdamSettings(Spec, tag="adam"):
    """The settings of Adam (Kingma and Ba, 2015).

    Attributes:
        second_moment_decay: Adam's β₂.
        clip_norm: A longer gradient is scaled down to this global norm. None never clips.
        weight_decay: Decoupled from the gradient, as in AdamW. It acts only on networks' kernels.
        average_decay: If positive, the decay of a running average of the weights.
    """

    second_moment_decay: float = 0.99
    clip_norm: float | None = 10.0
    weight_decay: float = 0.0
    average_decay: float = 0.0


class SoapSettings(AdamSettings, tag="soap"):
    """The settings of SOAP (Vyas et al., 2024), which is Adam in a rotated basis.

    Attributes:
        widest: A matrix is not rotated along a side that is longer than this.
        refresh_every: The steps between two eigendecompositions.
    """

    widest: int = 512
    refresh_every: int = 100


class Schedule(Spec, tag="schedule"):
    """How long a stage trains, and how fast: a linear warm-up, and a cosine decay to zero.

    Attributes:
        steps: The most steps to take.
        batch_size: The rows of one step, over all the replicas.
        learning_rate: The rate before the warm-up and the decay are applied.
        warmup_steps: The steps over which the rate rises.
        optimizer: Which optimizer takes the steps.
    """

    steps: int
    batch_size: int
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    optimizer: AdamSettings = saved_as("adam", default=AdamSettings())

    def rate_before_decay(self, step: int) -> float:
        """The learning rate after `step` steps, with only the warm-up applied."""
        warmup = min(1, (step + 1) / max(self.warmup_steps, 1))
        return self.learning_rate * warmup

    def rate(self, step: int) -> float:
        """The learning rate after `step` steps."""
        return self.rate_before_decay(step) * (1 + math.cos(math.pi * step / self.steps)) / 2

    def rates(self) -> np.ndarray:
        """`[steps]`: the learning rate of every step."""
        return np.array([self.rate(step) for step in range(self.steps)], np.float32)
