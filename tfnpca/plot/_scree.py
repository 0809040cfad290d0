"""The error that is left with each number of components, beside linear PCA's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca.plot._axes import BLUE, GREY, INK

_FEWEST_SHOWN = 10  # components


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The share of the held-out rows' variation that is left with each of `ks` components.

    Attributes:
        ks: Ascending, from 0.
        shares: The model's, at each of `ks`.
        linear_shares: Linear PCA's.
        rank: How many components can explain anything.
        is_linear: Whether the model is linear PCA, so that the two curves are one.
        requested: The estimator's number of components, or 0 if none was asked for.
    """

    ks: np.ndarray
    shares: np.ndarray
    linear_shares: np.ndarray
    rank: int
    is_linear: bool
    requested: int

    @classmethod
    def of(cls, estimator: NeuralPCA) -> Self | None:
        """None if the fit held no rows out, or they do not vary."""
        baseline = estimator.held_out_linear_errors_
        if not baseline.get(0):
            return None
        ks = np.array(sorted(baseline))
        linear_shares = np.array([baseline[k] for k in ks]) / baseline[0]
        shares = np.array([estimator.held_out_errors_[k] for k in ks]) / baseline[0]
        shares[0] = 1  # with no component, any model would give the mean
        rank = min(estimator._width, estimator.n_samples_)
        requested = 0 if estimator.n_components is None else estimator.n_components_
        return cls(ks, shares, linear_shares, rank, estimator._model.linear, requested)

    @property
    def suggested(self) -> int:
        """Kaiser's rule: the k beyond which no run of components explains 1/rank each."""
        price = 1 / self.rank
        penalised = self.shares[1:] + price * self.ks[1:]
        return int(self.ks[1:][np.argmin(penalised)])

    def index_of(self, k: int) -> int:
        """The index of the largest of `ks` that is at most `k`."""
        return int(np.searchsorted(self.ks, k, "right")) - 1


def draw_scree(ax: Axes, curve: ErrorCurve, largest_k: int | None = None) -> None:
    """Up to `largest_k` components, or else well beyond the suggested and the requested number."""
    suggested = curve.suggested
    largest_k = largest_k or max(_FEWEST_SHOWN, 2 * suggested, 2 * curve.requested)
    shown = curve.ks <= largest_k
    ks = curve.ks[shown]
    if curve.is_linear:
        ax.plot(ks, curve.shares[shown], ".-", color=BLUE, label="this model, which is linear PCA")
    else:
        ax.plot(ks, curve.shares[shown], ".-", color=BLUE, label="this model")
        ax.plot(ks, curve.linear_shares[shown], ".--", color=INK, label="linear PCA")
    if suggested <= largest_k:
        ax.axvline(suggested, color=GREY, linestyle=":", label=f"suggested k = {suggested}")
    ax.set_xlabel("components kept, k")
    ax.set_ylabel("held-out variation left unexplained")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    ax.legend(loc="upper right", fontsize="small")
