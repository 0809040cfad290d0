"""What all the contenders share: the sizes of each case, and the form in which they are timed."""

from collections.abc import Callable
from typing import NamedTuple

# The flow of a table: spline couplings, whose conditioners have two hidden layers.
FEATURES = 64
COUPLINGS = 4
BINS = 8
HIDDEN = 128
SPLINE_BOUND = 3.0

IMAGE_SHAPE = (32, 32, 1)

TABULAR_BATCH = 256
IMAGE_BATCH = 32
FFJORD_BATCH = 100
SERVING_BATCH = 1024

LEARNING_RATE = 1e-4


class Contender(NamedTuple):
    """A call that returns only when its work is done, and the number of its model's parameters."""

    call: Callable[[], object]
    parameters: int


Contenders = dict[str, Contender]
