"""One run of the command, once its data is read: fit, export, and show the result."""

import argparse
import signal
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from tfnpca._cli.jobs.devices import choose_strategy, wait_for_workers
from tfnpca._cli.jobs.display import RunMonitor, show_autoencoder, show_result
from tfnpca._cli.jobs.run_folder import RunFolder
from tfnpca._cli.jobs.training_data import has_missing_cells
from tfnpca._columns.categories import infer_schema
from tfnpca._components.flows import chosen, paper  # noqa: F401  (a checkpoint names its fitter)
from tfnpca._components.images import fitter as image_fitter  # noqa: F401
from tfnpca._components.settings import FitSettings
from tfnpca._core.errors import note
from tfnpca._core.specs import from_json, to_json
from tfnpca._core.splitting import Split
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._io.dataset import Dataset
from tfnpca._io.recoding import categories_of, for_model
from tfnpca._model.pipeline import fit_model, fitter_for
from tfnpca._model.truncation import Truncation
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._saving.legacy.splits import OldValidation
from tfnpca._saving.saved_model import export
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.monitor import Stopped
from tfnpca._training.run import Run


def train(
    args: argparse.Namespace, settings: FitSettings, folder: RunFolder, dataset: Dataset
) -> int:
    strategy = choose_strategy(args.replicas)
    extras: dict[str, Any] = {"columns": dataset.data.columns, "source": dataset.source}
    if left_out := list(dataset.source.get("roles", ())):
        extras["left_out"] = left_out
    if args.model == "autoencoder":
        return _train_autoencoder(args, dataset, folder, extras)
    is_table = len(dataset.train.shape) == 1
    gaps = is_table and (args.missing == "impute" or has_missing_cells(dataset))
    identity = settings.identity(dataset.train)
    columns = infer_schema(dataset.train, categories_of(dataset.data), {}, allow_missing=gaps)
    dataset = for_model(dataset, columns)
    rows = dataset.train
    if not folder.already_done(identity):
        if folder.resuming:
            checkpoints = resumed(folder.checkpoint, rows.shape, writes=folder.chief)
        else:
            header = {"identity": identity, "plan": to_json(fitter_for(settings, rows, columns))}
            checkpoints = Checkpoints(folder.checkpoint, header, writes=folder.chief)
        folder.start()
        monitor = RunMonitor(folder.logs if folder.chief else None)
        run = Run(
            checkpoints.header["identity"], strategy, monitor, checkpoints, dataset.data.columns
        )
        fitter = from_json(checkpoints.header["plan"])
        split = OldValidation if checkpoints.header.get("old_validation") else Split
        try:
            with monitor.watching():
                result = fit_model(fitter, rows, columns, run, split.of)
                if folder.chief:
                    folder.check_output(folder.overwrite)
                    note("Exporting.")
                    extras["record"] = asdict(result.summary)
                    export(result.model, folder.output, extras, Truncation(settings.components))
                    folder.remember_data(args.data or args.data_dir)
                    show_result(result, dataset.test)
                    print(f"Saved {folder.output}")
        except (Stopped, KeyboardInterrupt) as stop:
            note(f"{str(stop) or 'Interrupted.'} To go on, add --resume to the same command.")
            return 128 + (monitor.signal or signal.SIGTERM)
        except tf.errors.ResourceExhaustedError as error:  # a full disk, or no memory
            raise OSError(f"No memory, or no space for {folder.path}: {error.message}") from error
        wait_for_workers(strategy)
    if folder.chief:
        folder.checkpoint.unlink(missing_ok=True)
    return 0


def _train_autoencoder(
    args: argparse.Namespace, dataset: Dataset, folder: RunFolder, extras: dict[str, Any]
) -> int:
    """Fits take seconds to minutes, so there are no checkpoints: `--resume` starts again."""
    model = PCAAutoencoder(args.components, standardize=args.standardize, random_state=args.seed)
    model.set_params(batch_size=args.batch_size or model.batch_size)
    identity = {"the data's fingerprint": dataset.train.fingerprint, **model.get_params()}
    if not folder.chief or folder.already_done(identity):
        return 0
    model.set_params(verbose=1)._fit_rows(dataset.train)
    model.set_params(verbose=0)
    folder.check_output(folder.overwrite)
    model._save(folder.output, extras | {"record": {"identity": identity}}, overwrite=True)
    folder.remember_data(args.data or args.data_dir)
    if len(dataset.test):
        show_autoencoder(model, dataset.train, dataset.test)
    print(f"Saved {folder.output}")
    return 0
