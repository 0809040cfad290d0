"""Pickles a release's flows and its models' TFP objects, with outputs, for `test_released.py`.

PYTHONPATH=CHECKOUT:CHECKOUT/tests python pin_tfp_objects.py format_4_tfp_objects.pickle
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import curved

from tfnpca import NeuralPCA, flows

rng = np.random.default_rng(0)
pins = {}  # by name: the object, a method, its input and its output

for name, flow, shape in [
    ("spline_flow", flows.spline_flow(3, couplings=2, hidden=4, seed=0), (3,)),
    ("ffjord_flow", flows.ffjord_flow(3, hidden=4, steps=2, seed=0), (3,)),
    (
        "image_flow",
        flows.image_flow((4, 4, 1), levels=2, couplings=2, hidden=4, blocks=1, seed=0),
        (4, 4, 1),
    ),
]:
    for variable in flow.trainable_variables:  # they start as the identity
        variable.assign_add(rng.normal(0, 0.2, variable.shape).astype("f4"))
    x = rng.normal(size=(2, *shape)).astype("f4")
    pins[name] = flow, "inverse", x, flow.inverse(x).numpy()

numbers = curved(400)
mixed = pd.DataFrame(numbers).add_prefix("x").assign(side=np.where(numbers[:, 0] > 0, "a", "b"))
own_flow = flows.spline_flow(numbers.shape[1], couplings=2, hidden=8, seed=0)
for name, options, table in [
    ("table", {"n_components": 1, "max_steps": 100}, numbers),
    ("categorical", {"categorical": "auto", "max_steps": 0}, mixed),
    ("chosen_flow", {"flow": own_flow, "max_steps": 200, "learning_rate": 0.02}, numbers),
]:
    model = NeuralPCA(random_state=0, **options).fit(table)
    assert bool(model.n_steps_) == bool(options["max_steps"])
    distribution = model.distribution_
    x = distribution.sample(2, seed=(0, 1)).numpy()
    bijector = distribution.bijector
    pins[f"{name} distribution_"] = distribution, "log_prob", x, distribution.log_prob(x).numpy()
    pins[f"{name} bijector_"] = bijector, "inverse", x, bijector.inverse(x).numpy()

Path(sys.argv[1]).write_bytes(pickle.dumps(pins))
