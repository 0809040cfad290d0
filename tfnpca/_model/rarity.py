"""p-values: where a row's score lies among those of rows that the density had not seen."""

import numpy as np
from scipy.spatial import KDTree

from tfnpca._errors import InputError
from tfnpca._model.explain import blinded, imputed
from tfnpca._model.gaps import near_units
from tfnpca._model.model import Model

_TAIL = 10  # the lowest held-out scores, whose spread says how fast p falls beyond them
_DIRECTIONS = 4
_SAME = 1e-4  # standard deviations; float32 and a text file's rounding move a row by less


def is_calibrated(model: Model) -> bool:
    return len(model.weights.get("facts", {}).get("scores", [])) >= 2


def _directions(n: int) -> np.ndarray:
    steps = np.arange(1.0, n * _DIRECTIONS + 1).reshape(n, -1)
    return np.asarray(np.sin(steps**2) / np.sqrt(n))


def sketches(model: Model, x: np.ndarray) -> np.ndarray:
    """A few numbers that tell each row from others. Labels are already indicators."""
    directions = model.kept("directions", lambda: _directions(model.frame.features))
    return np.asarray(np.nan_to_num(near_units(model, x.astype(float))) @ directions)


def fitted_places(model: Model, x: np.ndarray) -> np.ndarray:
    """Each row's place among the fitted ones that have a p-value of their own, or -1."""
    if "sketches" not in (facts := model.weights.get("facts", {})):
        return np.full(len(x), -1)
    fitted = model.kept("fitted", lambda: KDTree(facts["sketches"]))
    distance, place = fitted.query(sketches(model, model.expand(x)), distance_upper_bound=_SAME)
    return np.where(np.isfinite(distance), place, -1)


def shares_below(scores: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The share of `scores` below each one `found`. Beyond the lowest it falls exponentially."""
    scores = np.sort(scores)
    inside = np.interp(found, scores, np.arange(1, len(scores) + 1) / (len(scores) + 1))
    tail = scores[: _TAIL + 1]
    beyond = np.minimum(found - scores[0], 0) / max(np.mean(tail[-1] - tail[:-1]), 1e-6)
    return np.asarray(inside * np.exp(np.maximum(beyond, -600)))


def p_values(model: Model, x: np.ndarray) -> np.ndarray:
    """A row that was fitted gets the one that it had when it was held out."""
    if not is_calibrated(model):
        raise InputError(
            "This model has no scores of held-out rows to compare with: it is from an earlier "
            "release, of the paper's recipe, or fitted on too few rows. Fit it again."
        )
    blind, facts = blinded(model), model.weights["facts"]
    p = shares_below(facts["scores"], blind.log_prob(imputed(blind, x)).astype(float))
    known = (places := fitted_places(model, x)) >= 0
    return np.where(known, facts["p_values"][places], p) if known.any() else p
