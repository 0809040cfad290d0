"""The random streams of a fit. Each kind of draw has its own, so that adding one moves no other.

A generator is `np.random.default_rng([seed, stream])`, with the step or the epoch as a third number
if it is made anew for each.
"""

from enum import IntEnum


class Stream(IntEnum):
    """Changing a value changes the results of seeded fits. A new stream takes an unused one."""

    WEIGHTS = 0  # the first weights of the components
    EPOCH_ORDER = 1
    BATCH = 2  # a step's noise and other draws
    REGRESSION_FEATURES = 3
    NEIGHBOR_PAIRS = 5
    SPLIT = 6
    IMPUTATION = 8
    PIXEL_FLOW_WEIGHTS = 8  # an alias of the stream above, which only seeded results still need
    TABLE_TERMS = 9  # what the loss terms of a table or a map draw
