"""The one place that defers imports. Everywhere else they stand at the top of the file.

TensorFlow takes seconds to load, and a fitted model applies without it. So each module that leads
to it, or to another package that applying a model does without, is named here, and is imported
when one of its attributes is first read:

    from tfnpca._core import deferred

    deferred.saved_model.export(model, folder)
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

_PACKAGE_NAMES = {
    "keras": "Keras",
    "PIL": "Pillow",
    "tensorflow": "TensorFlow",
    "tensorflow_probability": "TensorFlow Probability",
}
_ONNX_PACKAGES = ("onnx", "spox")


class MissingPackage(ModuleNotFoundError):
    """A task needs a package that is not installed. The commands print it as one line."""


def load(module: str, task: str) -> ModuleType:
    """Imports `module`. If that needs a package that is absent, the error names it and `task`."""
    try:
        return import_module(module)
    except MissingPackage:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "tfnpca"):
            raise
        install = "its onnx extra" if package in _ONNX_PACKAGES else "its dependencies"
        raise MissingPackage(
            f"{task} needs {_PACKAGE_NAMES.get(package, package)}, which is not installed. "
            f"Install tfnpca with {install}.",
            name=error.name,
        ) from error


class Deferred:
    """Stands for a module until one of its attributes is read."""

    def __init__(self, module: str, task: str) -> None:
        self.__module = module
        self.__task = task

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # `inspect` and `doctest` ask every object for such names
            raise AttributeError(name)
        return getattr(load(self.__module, self.__task), name)


if TYPE_CHECKING:
    import filelock as filelock
    import keras as keras
    import pandas as pandas
    import polars as polars
    import pyarrow as pyarrow
    import tensorflow as tensorflow
    import tqdm as tqdm

    import tfnpca._cli.jobs.fit as fit_job
    import tfnpca._components.flows.chosen as chosen_flow
    import tfnpca._components.flows.paper as paper
    import tfnpca._components.images.fitter as image_fitter
    import tfnpca._components.linear_autoencoder.descent as autoencoder_descent
    import tfnpca._components.linear_autoencoder.network as autoencoder_network
    import tfnpca._components.tables.nonlinear as nonlinear_table
    import tfnpca._core.ode as ode
    import tfnpca._estimators.keras_flow as keras_flow
    import tfnpca._evaluation.comparison as comparison
    import tfnpca._evaluation.experiments.autoencoder as autoencoder_experiment
    import tfnpca._evaluation.experiments.images as image_experiment
    import tfnpca._evaluation.experiments.spirals as spiral_experiment
    import tfnpca._io.tfds_source as tfds_source
    import tfnpca._layers.graph as graph_layer
    import tfnpca._model.distribution as distribution
    import tfnpca._saving.legacy.graphs as legacy_graphs
    import tfnpca._saving.onnx_file as onnx_file
    import tfnpca._saving.saved_model as saved_model
    import tfnpca.bijectors._spline as tfp_spline
    import tfnpca.bijectors._to_layers as to_layers
else:
    # Other packages
    filelock = Deferred("filelock", "Writing a file")
    keras = Deferred("keras", "This fit")
    pandas = Deferred("pandas", "A pandas DataFrame")
    polars = Deferred("polars", "A Polars DataFrame")
    pyarrow = Deferred("pyarrow", "Reading this column")
    tensorflow = Deferred("tensorflow", "This flow")
    tqdm = Deferred("tqdm", "Showing progress")

    # Fitting
    autoencoder_descent = Deferred("tfnpca._components.linear_autoencoder.descent", "This fit")
    chosen_flow = Deferred("tfnpca._components.flows.chosen", "This fit")
    image_fitter = Deferred("tfnpca._components.images.fitter", "This fit")
    nonlinear_table = Deferred("tfnpca._components.tables.nonlinear", "This fit")
    paper = Deferred("tfnpca._components.flows.paper", "This fit")

    # Layers that only TensorFlow or TFP runs
    graph_layer = Deferred("tfnpca._layers.graph", "This model's flow")
    ode = Deferred("tfnpca._core.ode", "FFJORD")
    tfp_spline = Deferred("tfnpca.bijectors._spline", "A spline flow")
    to_layers = Deferred("tfnpca.bijectors._to_layers", "A model with a custom flow")

    # A fitted model in other forms
    autoencoder_network = Deferred("tfnpca._components.linear_autoencoder.network", "A Keras model")
    distribution = Deferred("tfnpca._model.distribution", "A TFP bijector or distribution")
    keras_flow = Deferred("tfnpca._estimators.keras_flow", "A Keras model")
    legacy_graphs = Deferred("tfnpca._saving.legacy.graphs", "This model's graph")
    onnx_file = Deferred("tfnpca._saving.onnx_file", "Exporting to ONNX")
    saved_model = Deferred("tfnpca._saving.saved_model", "Writing a SavedModel")

    # Reading
    tfds_source = Deferred("tfnpca._io.tfds_source", "A named data set")

    # What a command does once it has started TensorFlow quietly
    autoencoder_experiment = Deferred("tfnpca._evaluation.experiments.autoencoder", "This command")
    comparison = Deferred("tfnpca._evaluation.comparison", "This command")
    fit_job = Deferred("tfnpca._cli.jobs.fit", "This command")
    image_experiment = Deferred("tfnpca._evaluation.experiments.images", "This command")
    spiral_experiment = Deferred("tfnpca._evaluation.experiments.spirals", "This command")
