"""What a saved model asks of a file."""

from typing import Any

from tfnpca._names import unnamed
from tfnpca._saving.manifest import Manifest


def wanted_by(manifest: Manifest) -> dict[str, Any]:
    """Fields of `Reading`."""
    names, table = manifest["columns"], manifest.get("table")
    if not table:
        return {"wanted": names, "categorical": None}
    names = names or unnamed(table["count"])
    labelled = [names[one["column"]] for one in table["labelled"]]
    return {"wanted": names, "categorical": labelled or None}


def default_missing(manifest: Manifest) -> dict[str, Any]:
    """A model that was fitted to take gaps takes them without being told."""
    return {"missing": "impute"} if (manifest.get("table") or {}).get("gaps") else {}
