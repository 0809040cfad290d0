"""The short way to a table's leading components."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import sheet

from tfnpca import NeuralPCA
from tfnpca._model.shortcut import shortcut


@pytest.fixture(scope="module")
def fitted():
    return NeuralPCA(2, max_steps=150, random_state=0).fit(sheet(600))._model


@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_shortcut_is_exact_even_far_from_zero(fitted, offset):
    model = replace(fitted, scaler=replace(fitted.scaler, offset=fitted.scaler.offset + offset))
    x = (sheet(500, seed=1) + offset).astype("f4")
    assert shortcut(model, 3) is model
    for count in (1, 2):
        short = shortcut(model, count)
        assert short is not model
        expected = model.encode(x.astype(float))[:, :count]
        np.testing.assert_allclose(short.encode(x)[:, :count], expected, atol=1e-4)
