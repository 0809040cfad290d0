"""The contract of a fitter: what it is given, and what it returns."""

from typing import ClassVar, NamedTuple

from tfnpca._components.summary import FitSummary
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Spec
from tfnpca._core.splitting import Split
from tfnpca._layers.flow_model import FlowModel
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule

MIN_ROWS = 100  # to train an image model or a chosen flow; fewer cannot tell a gain from noise


class Fit(NamedTuple):
    """What a fitter returns.

    Attributes:
        model: The components. Its `density` is None if it leaves that to the mixture.
        linear: Linear PCA of the same rows.
        summary: What the fit measured.
    """

    model: FlowModel
    linear: FlowModel
    summary: FitSummary


class Fitter(Spec):
    """One way to fit components, with all its settings decided.

    A checkpoint holds the fitter, so a run resumes with the settings that it began with.

    Attributes:
        takes_wide: Whether it can fit a table that has too many columns for a covariance matrix.
        drops_outliers: Whether a table's rows that hold an outlier are left out before the fit.
        seed: The seed of every random draw.
        standardize: Whether each column's error is measured in its own standard deviations.
        components: How many components the user asked for, if any. The model always has all of
            them.
        schedule: The training's steps and learning rate. With no steps the default recipe gives
            linear PCA.
    """

    takes_wide: ClassVar[bool] = False
    drops_outliers: ClassVar[bool] = True
    seed: int
    standardize: bool
    components: int | None
    schedule: Schedule

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        """Fits the components, and any density that is trained with them.

        Args:
            rows: Complete rows of numbers.
            split: Says which of them are held out for validation.
            run: The monitor, the checkpoints, the devices, and any model to start from.
        """
        raise NotImplementedError
