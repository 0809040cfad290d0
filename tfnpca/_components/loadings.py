"""The loadings of nonlinear components, which a fit measures on its rows."""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.rows import Rows, in_chunks, working_dtype
from tfnpca._layers.flow_model import FlowModel


@dataclass(frozen=True)
class LoadingsSettings:
    """Which components get loadings, and from how many rows.

    Attributes:
        components: How many components get loadings, if the user names no number.
        rows: The most rows that the loadings are measured on.
        values: About the most values in those rows together, which limits them if they are wide.
        least_spread: A component whose standard deviation is below this share of the model's own
            varies only with the dequantisation noise, and has no slope.
    """

    components: int = 32
    rows: int = 20_000
    values: int = 2**22
    least_spread: float = 1e-3


SETTINGS = LoadingsSettings()


def slopes(model: FlowModel, rows: Rows, components: int | None) -> np.ndarray:
    """`[components, features]`: each column's least-squares slope on each leading component.

    The first component that does not vary is left out, with all that follow it.
    """
    features = model.scaler.features
    count = min(features, components or SETTINGS.components)
    sample = rows.sample(min(SETTINGS.rows, SETTINGS.values // features + 1))
    x = sample.take().astype(working_dtype(rows.shape))

    z = in_chunks(lambda chunk: model.encode(chunk)[:, :count], x, features).astype(float)
    z -= z.mean(axis=0)
    columns = (model.scaler.transform(x) * model.scaler.error_scale).astype(float)
    products = z.T @ (columns - columns.mean(axis=0))

    varies = z.std(axis=0) > SETTINGS.least_spread * model.spread[:count]
    is_kept = np.logical_and.accumulate(varies)
    return np.asarray(products[is_kept] / np.square(z[:, is_kept]).sum(axis=0)[:, None])
