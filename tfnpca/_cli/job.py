"""One run of the command: read, fit, export, and show the result."""

import argparse
import signal
from dataclasses import asdict
from functools import partial
from typing import Any

import tensorflow as tf

from tfnpca._cli.devices import choose_strategy, wait_for_workers
from tfnpca._cli.display import RunMonitor, error_table
from tfnpca._cli.reading import reading_options
from tfnpca._cli.run_folder import RunFolder
from tfnpca._config import Config, make_config
from tfnpca._errors import note
from tfnpca._export import export
from tfnpca._fitting.checkpoint import Checkpoints, identify
from tfnpca._fitting.loop import Fit, fit
from tfnpca._fitting.monitor import Stopped
from tfnpca._fitting.scores import bits_per_dimension, doubling, score
from tfnpca._io.dataset import Dataset
from tfnpca._io.sources import open_file, open_named
from tfnpca._io.table import Reading


def _open(args: argparse.Namespace) -> Dataset:
    if args.dataset:
        dataset = open_named(
            args.dataset, args.data_dir, share=args.test_share, halve=args.halve_images
        )
    else:
        dataset = open_file(args.data, Reading(**reading_options(args)), share=args.test_share)
    for line in dataset.data.notes:
        note(line)
    shape = dataset.train.shape
    size = f"{shape[0]:,} features" if len(shape) == 1 else "×".join(map(str, shape)) + " pixels"
    label = f", {len(dataset.data.classes):,} classes" if dataset.data.classes else ""
    note(
        f"{dataset.name}: {len(dataset.data.values):,} rows of {size}{label}; "
        f"{len(dataset.train):,} to fit and {len(dataset.test):,} to test."
    )
    return dataset


def train(args: argparse.Namespace, folder: RunFolder) -> int:
    strategy = choose_strategy(args.replicas)
    dataset = _open(args)
    extras = {"columns": dataset.data.columns, "source": dataset.source}
    if args.model == "autoencoder":
        from tfnpca._cli.autoencoder_job import train_autoencoder

        return train_autoencoder(args, dataset, folder, extras)
    names = ["recipe", "variant", "flow", "dataset", "budget", "seed", "steps", "batch_size"]
    names += ["learning_rate", "components", "standardize", "post_pca"]
    settings = {name: getattr(args, name) for name in names}
    configure = partial(make_config, dataset.train.shape, len(dataset.train), **settings)
    config = configure(edition=folder.edition())
    if not folder.already_done(identify(dataset.train, config)):
        if not (folder.resume and folder.checkpoint.exists()):
            config = configure()  # a new run, even if it replaces an older model
        folder.start()
        monitor = RunMonitor(folder.logs if folder.chief else None)
        try:
            with monitor.watching():
                _fit_and_export(dataset, config, folder, strategy, monitor, extras)
        except Stopped as stop:
            note(f"{stop} The run is saved: add --resume to the same command to go on.")
            return 128 + (monitor.signal or signal.SIGTERM)
        except tf.errors.ResourceExhaustedError as error:  # a full disk, or no memory
            raise OSError(f"Out of space or memory: {error.message}") from error
        wait_for_workers(strategy)
    if folder.chief:
        folder.checkpoint.unlink(missing_ok=True)
    return 0


def _fit_and_export(
    dataset: Dataset,
    config: Config,
    folder: RunFolder,
    strategy: tf.distribute.Strategy,
    monitor: RunMonitor,
    extras: dict[str, Any],
) -> None:
    checkpoints = Checkpoints(folder.checkpoint, resume=folder.resume, writes=folder.chief)
    result = fit(dataset.train, config, strategy=strategy, monitor=monitor, checkpoints=checkpoints)
    if folder.chief:
        folder.check_output(folder.overwrite)
        note("Exporting.")
        export(result.model, folder.output, extras | {"record": asdict(result.record)})
        _show(result, dataset, config)
        print(f"Saved {folder.output}")


def _show(result: Fit, dataset: Dataset, config: Config) -> None:
    record, frame = result.record, result.model.frame
    if config.starts_as_pca and not record.kept_step:
        reason = (
            "no checkpoint beat it on the validation rows"
            if config.steps
            else "no steps were taken"
        )
        few = "" if config.steps else " (by default, data with few rows gets none; see --steps)"
        print(f"The model is linear PCA: {reason}{few}.")
    elif config.starts_as_pca:
        print(f"Kept step {record.kept_step:,} of {config.steps:,}.")
    ks = doubling(min(max(frame.features - 1, 1), max(64, config.components or 0)))
    ks = sorted({*ks, config.components or 1})
    unit = " in standard deviations" if config.standardize else ""
    if len(dataset.test):
        rows = dataset.test.sample(128 if config.architecture == "multiscale" else 10_000)
        ours, linear = (score(model, rows, ks) for model in (result.model, result.linear))
        print(f"Mean squared error{unit} on {len(rows):,} test rows:")
        print(error_table(ks, ours.errors.mean(axis=0), linear.errors.mean(axis=0), "Neural-PCA"))
        bits = [bits_per_dimension(scores.log_prob, frame.features) for scores in (ours, linear)]
        padded = (
            f" over {frame.features:,} padded dimensions" if frame.padded != frame.shape else ""
        )
        print(f"Bits per dimension{padded}: {bits[0]:.3f} (a Gaussian: {bits[1]:.3f})")
    elif record.ks:
        shown = [i for i, k in enumerate(record.ks) if k in ks]
        errors, reference = (
            [values[i] for i in shown] for values in (record.errors, record.linear_errors)
        )
        print(f"Mean squared error{unit} on the validation rows:")
        print(error_table([record.ks[i] for i in shown], errors, reference, "Neural-PCA"))
