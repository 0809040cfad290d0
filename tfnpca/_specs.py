"""Settings as frozen values that JSON can hold, and weights as nested dictionaries of arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

Array = Any  # of NumPy or TensorFlow
Weights = dict[str, Any]

_KINDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True)
class Spec:
    """Subclasses are frozen dataclasses. Saved files hold their names and those of their fields."""

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = dataclass(frozen=True)(cls)


def to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    if not isinstance(value, Spec):
        return value
    names = [field.name for field in fields(value) if field.repr]  # type: ignore[arg-type]
    return {"kind": type(value).__name__} | {name: to_json(getattr(value, name)) for name in names}


def from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return _KINDS[value["kind"]](**{k: from_json(v) for k, v in value.items() if k != "kind"})
    return tuple(map(from_json, value)) if isinstance(value, list) else value


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Array]:
    """The arrays by their dotted names, in order."""
    flat: dict[str, Array] = {}
    for key, value in tree.items():
        name = prefix + key
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest(flat: Mapping[str, Array]) -> Weights:
    tree: Weights = {}
    for name, value in flat.items():
        *path, last = name.split(".")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = value
    return tree


def mapped(function: Callable[[Array], Array], tree: Mapping[str, Any]) -> Weights:
    return {
        k: mapped(function, v) if isinstance(v, Mapping) else function(v) for k, v in tree.items()
    }
