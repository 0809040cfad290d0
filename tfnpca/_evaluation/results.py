"""The layout of `metrics.json`. Its keys are text, so a number of components is text too."""

from typing import NotRequired, TypedDict

LINEAR = "linear PCA"  # the baseline's name among the models

# By the probe's name: "mlp" and "svm" are accuracies, which need labels, and "information" and
# "information_as_published" are in nats.
ProbeResults = dict[str, float]

# By the number of components.
ProbeCurve = dict[str, ProbeResults]


class ModelMetrics(TypedDict):
    """What is measured of one model, on the test rows.

    Attributes:
        components: How many the model has.
        error: The mean squared error, by the number of leading components that are kept.
        leading_kept: The probes of so many leading components.
        leading_removed: The probes of all but so many leading components.
        shuffled_control: The information between rows and the codes of other rows.
        batch_alignment: For each leading component, the median |cosine| between its axis and that
            of a single batch.
        log_likelihood: In nats for each row. An autoencoder has none.
        bits_per_dimension: The same, negated and in other units.
        round_trip_error: The largest error of `decode(encode(x))`.
        post_hoc_pca: The classifiers, after PCA of the codes of a model of the paper's recipe.
    """

    components: int
    error: dict[str, float]
    leading_kept: ProbeCurve
    leading_removed: ProbeCurve
    shuffled_control: ProbeResults
    batch_alignment: list[float]
    log_likelihood: NotRequired[float]
    bits_per_dimension: NotRequired[float]
    round_trip_error: NotRequired[float]
    post_hoc_pca: NotRequired[ProbeCurve]


class DatasetMetrics(TypedDict):
    """What is measured of the models of one data set.

    Attributes:
        data: The data set's name.
        rows: How many rows the probes had for training, for validation and for the test.
        models: By name, with linear PCA last.
        raw_inputs: The probes of the rows themselves.
        frechet_distances: For labelled images, from each model's samples to the test images.
    """

    data: str
    rows: dict[str, int]
    models: dict[str, ModelMetrics]
    raw_inputs: ProbeResults
    frechet_distances: dict[str, float]
