"""What a saved model asks of a file."""

from typing import Any

from tfnpca._columns.roles import NONE
from tfnpca._core.names import unnamed
from tfnpca._saving.legacy.reading import OLD_NA_VALUES, is_old_reading
from tfnpca._saving.manifest import Manifest


def wanted_by(manifest: Manifest) -> dict[str, Any]:
    """The fields of `ReadSettings` that the model dictates."""
    names = manifest["columns"]
    table = manifest.get("table")
    if not table:
        return {"wanted": names, "categorical": None, "use_columns": ["all"]}
    names = names or unnamed(table["count"])
    labels = {names[one["column"]]: one["labels"] for one in table["labelled"]}
    blank_is_none = [name for name in labels if NONE in labels[name]]
    return {"wanted": names, "categorical": list(labels) or None, "blank_is_none": blank_is_none}


def defaults_of(manifest: Manifest) -> dict[str, Any]:
    """The fields of `ReadSettings` that hold unless a flag is given: the marks of training."""
    source = manifest["source"] or {}
    trained = source.get("reading", {})
    can_impute = manifest.get("kind") != "autoencoder"
    return {
        "missing": "impute" if can_impute else "error",
        "na_values": OLD_NA_VALUES if is_old_reading(source) else trained.get("na_values"),
        "strip_marks": trained.get("strip_marks", ()),
    }
