"""The half of `train` that needs TensorFlow: it fits, saves the model, and shows the result."""

import argparse
import signal
import warnings
from dataclasses import asdict
from pathlib import Path

import tensorflow as tf

from tfnpca._cli.jobs.devices import choose_strategy, wait_for_workers
from tfnpca._cli.jobs.display import show_autoencoder, show_result
from tfnpca._cli.jobs.run_folder import FINGERPRINT, RunFolder, RunIdentity
from tfnpca._cli.jobs.run_monitor import RunMonitor
from tfnpca._cli.jobs.training_data import has_missing_values
from tfnpca._columns.categories import infer_schema
from tfnpca._columns.schema import Schema
from tfnpca._components.base import Fitter
from tfnpca._components.flows.chosen import ChosenFlowFitter
from tfnpca._components.flows.paper import PaperFitter
from tfnpca._components.images.fitter import ImageFitter
from tfnpca._components.settings import FitSettings
from tfnpca._components.tables.fitter import TableFitter
from tfnpca._core.errors import EmptyRowsWarning, InputError, note
from tfnpca._core.rows import Rows
from tfnpca._core.specs import from_json, to_json
from tfnpca._core.splitting import Split
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._estimators.data_info import DataInfo
from tfnpca._io.dataset import Dataset
from tfnpca._io.recoding import categories_of, for_model
from tfnpca._model.pipeline import FitResult, fit_model, fitter_for
from tfnpca._model.truncation import Truncation
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._saving.legacy.splits import OldValidation
from tfnpca._saving.manifest import Manifest
from tfnpca._saving.saved_model import export
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Stopped
from tfnpca._training.run import Run

_FITTERS = (TableFitter, ImageFitter, PaperFitter, ChosenFlowFitter)  # that a checkpoint may name


def train(
    args: argparse.Namespace, settings: FitSettings, folder: RunFolder, dataset: Dataset
) -> int:
    """Fits the model that the flags ask for, and returns the exit status."""
    strategy = choose_strategy(args.replicas)
    if args.model == "autoencoder":
        _train_autoencoder(args, settings, folder, dataset)
        return 0
    return _train_neural_pca(args, settings, folder, dataset, strategy)


def _train_neural_pca(
    args: argparse.Namespace,
    settings: FitSettings,
    folder: RunFolder,
    dataset: Dataset,
    strategy: tf.distribute.Strategy,
) -> int:
    identity = settings.identity(dataset.train)
    schema = _schema(args, dataset)
    dataset = for_model(dataset, schema)
    if folder.is_finished(identity):
        folder.remove_checkpoint()
        return 0

    checkpoints = _checkpoints(folder, identity, settings, dataset.train, schema)
    folder.start()
    monitor = RunMonitor(folder.logs if folder.is_chief else None)
    run = Run(checkpoints.header["identity"], strategy, monitor, checkpoints, dataset.data.columns)
    fitter = _fitter_of(checkpoints)
    split = OldValidation if checkpoints.header.get("old_validation") else Split
    try:
        with monitor.handling_signals(), warnings.catch_warnings():
            warnings.simplefilter("ignore", EmptyRowsWarning)  # the reader has named those rows
            result = fit_model(fitter, dataset.train, schema, run, split.of)
            if folder.is_chief:
                _save(result, settings, folder, dataset, _data_path(args))
    except (Stopped, KeyboardInterrupt) as stop:
        note(f"{str(stop) or 'Interrupted.'} To go on, add --resume to the same command.")
        return 128 + (monitor.signal or signal.SIGTERM)
    except tf.errors.ResourceExhaustedError as error:
        raise OSError(f"No memory, or no space for {folder.path}: {error.message}") from error
    wait_for_workers(strategy)
    folder.remove_checkpoint()
    return 0


def _schema(args: argparse.Namespace, dataset: Dataset) -> Schema | None:
    is_table = len(dataset.train.shape) == 1
    allow_missing = is_table and (args.missing == "impute" or has_missing_values(dataset))
    categories = categories_of(dataset.data)
    return infer_schema(dataset.train, categories, {}, allow_missing=allow_missing)


def _checkpoints(
    folder: RunFolder,
    identity: RunIdentity,
    settings: FitSettings,
    rows: Rows,
    schema: Schema | None,
) -> Checkpoints:
    """Those of the run that is resumed, or else new ones."""
    if folder.is_resuming:
        return resumed(folder.checkpoint, rows.shape, writes=folder.is_chief)
    header = {"identity": identity, "plan": to_json(fitter_for(settings, rows, schema))}
    return Checkpoints(folder.checkpoint, header, writes=folder.is_chief)


def _fitter_of(checkpoints: Checkpoints) -> Fitter:
    """A run follows the fitter in its checkpoint, so an upgrade cannot change it halfway."""
    fitter = from_json(checkpoints.header["plan"])
    if not isinstance(fitter, _FITTERS):
        raise InputError(f"{checkpoints.path} is damaged. Start again with --overwrite.")
    return fitter


def _save(
    result: FitResult,
    settings: FitSettings,
    folder: RunFolder,
    dataset: Dataset,
    data_path: Path | None,
) -> None:
    folder.check_output(folder.overwrite)
    note("Exporting.")
    extras = _data_description(dataset) | {"record": asdict(result.summary)}
    export(result.model, folder.output, extras, Truncation(settings.components))
    folder.remember_data(data_path)
    show_result(result, dataset.test)
    print(f"Saved {folder.output}")


def _train_autoencoder(
    args: argparse.Namespace, settings: FitSettings, folder: RunFolder, dataset: Dataset
) -> None:
    """A fit takes seconds to minutes, so there are no checkpoints: `--resume` starts again."""
    model = PCAAutoencoder(
        settings.components, standardize=settings.standardize, random_state=settings.seed
    )
    if settings.batch_size:
        model.set_params(batch_size=settings.batch_size)
    identity = {FINGERPRINT: dataset.train.fingerprint, **model.get_params()}
    if not folder.is_chief or folder.is_finished(identity):
        return

    model.set_params(verbose=1)
    model._fit_rows(dataset.train)
    model.set_params(verbose=0)

    folder.check_output(folder.overwrite)
    extras = _data_description(dataset) | {"record": {"identity": identity}}
    model._save(folder.output, extras, overwrite=True)
    folder.remember_data(_data_path(args))
    if len(dataset.test):
        show_autoencoder(model, dataset.train, dataset.test)
    print(f"Saved {folder.output}")


def _data_description(dataset: Dataset) -> Manifest:
    """The manifest's entries on the data's columns, and on how it was read."""
    unused_columns = list(dataset.source.get("roles", ()))
    return DataInfo(dataset.data.columns, dataset.source, unused_columns).to_manifest()


def _data_path(args: argparse.Namespace) -> Path | None:
    return args.data or args.data_dir
