"""What `NeuralPCA` needs in order to be pickled, or to be made from a saved folder.

A pickle holds the model as a saved folder does, as JSON and plain arrays. It names no class but
the estimator's, so the code can change and old pickles still open.
"""

from typing import Any, TypeAlias

from tfnpca._columns.schema import Schema
from tfnpca._components.summary import FitSummary
from tfnpca._core import deferred
from tfnpca._layers.external import UserFlow
from tfnpca._model.model import Model
from tfnpca._saving.description import Arrays, assemble, dismantle, interpreting
from tfnpca._saving.legacy.migration import upgrade
from tfnpca._saving.manifest import Json, Manifest

# The model's description, its arrays, and the user's own bijector if it was fitted around one.
PackedModel: TypeAlias = tuple[Manifest, Arrays, object]


def pack_model(model: Model) -> PackedModel:
    """The model as a pickle holds it.

    Raises:
        TypeError: It came from a folder, which has only the graph of the user's bijector.
    """
    bijector = None
    first_layer = model.layers[0]
    if isinstance(first_layer, UserFlow):
        bijector = getattr(first_layer.flow, "bijector", None)
        if bijector is None:
            raise TypeError("A loaded model with a custom flow cannot be pickled. Use save.")
    description, arrays = dismantle(model)
    return description, arrays, bijector


def unpack_model(packed: PackedModel, summary: Json) -> tuple[Model, FitSummary]:
    """The model and the fit summary from a pickle of any format."""
    description, arrays, bijector = packed
    description, arrays = upgrade(description | {"record": summary}, arrays)
    user_flow = None
    if bijector is not None:
        user_flow = deferred.to_layers.BijectorAdapter(bijector, arrays["spread"].shape)
    with interpreting():
        return assemble(description, arrays, user_flow), FitSummary(**description["record"])


def saved_parameters(manifest: Manifest, schema: Schema | None) -> dict[str, Any]:
    """The arguments of `NeuralPCA` for a saved model.

    `save` stores them. For a model that `tfnpca train` wrote, they follow from its settings.
    """
    if "parameters" in manifest:
        return manifest["parameters"]
    settings = manifest["record"]["identity"]
    parameters = {
        "n_components": settings["components"],
        "standardize": settings["standardize"],
        "flow": settings["flow"],
        "n_neighbors": settings.get("neighbors"),
        "random_state": settings["seed"],
    }
    if schema and schema.allows_missing:
        parameters["missing"] = "impute"
    if schema and schema.categorical:
        parameters["categorical"] = [categorical.column for categorical in schema.categorical]
    return parameters
