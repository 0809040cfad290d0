"""Pickles a release's public bijectors, for `test_released.py`.

PYTHONPATH=CHECKOUT python pin_bijectors.py COMMIT.bijectors.pickle
"""

import pickle
import sys
from pathlib import Path

import numpy as np

from tfnpca import BatchNormBijector, PCABijector

rotation = np.array([[0.6, -0.8], [0.8, 0.6]], "f4")
mean, variance, scale = np.array([[1, 2], [4, 9], [3, 1]], "f4")
bijectors = [BatchNormBijector(mean, variance, scale), PCABijector(rotation)]
Path(sys.argv[1]).write_bytes(pickle.dumps(bijectors))
