"""p-values: where a row's score lies among those of rows that the density had not seen."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from tfnpca._density.p_values import empirical_p_values
from tfnpca._saving.legacy.explain import blinded, imputed
from tfnpca._saving.legacy.gaps import near_units

if TYPE_CHECKING:
    from tfnpca._saving.legacy.model import LegacyModel

_DIRECTIONS = 4
_SAME = 1e-4  # standard deviations; float32 and a text file's rounding move a row by less


def _directions(n: int) -> np.ndarray:
    steps = np.arange(1.0, n * _DIRECTIONS + 1).reshape(n, -1)
    return np.asarray(np.sin(steps**2) / np.sqrt(n))


def sketches(model: "LegacyModel", x: np.ndarray) -> np.ndarray:
    """A few numbers that tell each row from others. Labels are already indicators."""
    directions = model.kept("directions", lambda: _directions(model.scaler.features))
    return np.asarray(np.nan_to_num(near_units(model, x.astype(float))) @ directions)


def fitted_places(model: "LegacyModel", x: np.ndarray) -> np.ndarray:
    """Each row's place among the fitted ones that have a p-value of their own, or -1."""
    if "sketches" not in (facts := model.weights.get("facts", {})):
        return np.full(len(x), -1)
    fitted = model.kept("fitted", lambda: KDTree(facts["sketches"]))
    distance, place = fitted.query(sketches(model, model.expand(x)), distance_upper_bound=_SAME)
    return np.where(np.isfinite(distance), place, -1)


def scores(model: "LegacyModel", x: np.ndarray) -> np.ndarray:
    blind = blinded(model)
    return np.asarray(blind.log_prob(imputed(blind, x)), float)


def p_values(model: "LegacyModel", x: np.ndarray) -> np.ndarray:
    """A row that was fitted gets the one that it had when it was held out."""
    facts = model.weights["facts"]
    p = empirical_p_values(facts["scores"], scores(model, x))
    known = (places := fitted_places(model, x)) >= 0
    return np.where(known, facts["p_values"][places], p) if known.any() else p
