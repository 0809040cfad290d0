"""How to read a file for a saved model: the fields of `ReadSettings` that its manifest gives."""

from tfnpca._cli.flags.reading import ReadingOptions
from tfnpca._columns.roles import NONE
from tfnpca._core.names import unnamed
from tfnpca._saving.legacy.reading import OLD_NA_VALUES, is_old_reading
from tfnpca._saving.manifest import Manifest


def wanted_by(manifest: Manifest) -> ReadingOptions:
    """Those that no flag can change: the model's columns, and which of them are categorical."""
    schema = manifest.get("table")
    if not schema:
        return {"wanted": manifest["columns"], "categorical": None, "use_columns": ["all"]}
    names = manifest["columns"] or unnamed(schema["count"])
    categories = {names[entry["column"]]: entry["labels"] for entry in schema["labelled"]}
    return {
        "wanted": names,
        "categorical": list(categories) or None,
        "blank_is_none": [name for name in categories if NONE in categories[name]],
    }


def defaults_of(manifest: Manifest) -> ReadingOptions:
    """Those that hold unless a flag is given, such as training's marks for a missing value."""
    source = manifest["source"] or {}
    in_training = source.get("reading", {})
    can_impute = manifest.get("kind") != "autoencoder"
    return {
        "missing": "impute" if can_impute else "error",
        "na_values": OLD_NA_VALUES if is_old_reading(source) else in_training.get("na_values"),
        "strip_marks": in_training.get("strip_marks", ()),
    }
