"""The loadings of curved components, which a fit measures on its rows."""

import numpy as np

from tfnpca._core.rows import Rows, in_chunks, working_dtype
from tfnpca._layers.flow_model import FlowModel

_SLOPES = 32  # components that get them, if the user names no number


def slopes(model: FlowModel, rows: Rows, components: int | None) -> np.ndarray:
    """`[components, features]`: each column's least-squares slope on each leading component."""
    n = model.scaler.features
    x = rows.sample(min(20_000, 2**22 // n + 1)).take().astype(working_dtype(rows.shape))
    count = min(n, components or _SLOPES)
    z = in_chunks(lambda part: model.encode(part)[:, :count], x, n).astype(float)
    z -= z.mean(axis=0)
    columns = (model.scaler.transform(x) * model.scaler.error_scale).astype(float)
    found = z.T @ (columns - columns.mean(axis=0))
    # A component with no variance has no slope, so it is left out with all that follow it.
    real = np.minimum.accumulate(z.std(axis=0) > 1e-3 * model.spread[:count])
    return np.asarray(found[real] / np.square(z[:, real]).sum(axis=0)[:, None])
