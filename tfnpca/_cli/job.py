"""One run of the command: read, fit, export, and show the result."""

import argparse
import signal
from dataclasses import asdict

import tensorflow as tf

from tfnpca._cli.devices import choose_strategy, wait_for_workers
from tfnpca._cli.display import RunMonitor, show_result
from tfnpca._cli.reading import reading_options
from tfnpca._cli.run_folder import RunFolder
from tfnpca._errors import note
from tfnpca._fitting.loop import Run
from tfnpca._fitting.monitor import Stopped
from tfnpca._format.checkpoint import Checkpoints
from tfnpca._format.saved_model import export
from tfnpca._io.dataset import Dataset
from tfnpca._io.sources import open_file, open_named
from tfnpca._io.table import Reading
from tfnpca._recipes.choice import choose_plan
from tfnpca._recipes.request import Request
from tfnpca._recipes.resuming import resumed
from tfnpca._specs import from_json, to_json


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


def train(args: argparse.Namespace, request: Request, folder: RunFolder) -> int:
    strategy = choose_strategy(args.replicas)
    dataset = _open(args)
    extras = {"columns": dataset.data.columns, "source": dataset.source}
    if args.model == "autoencoder":
        from tfnpca._cli.autoencoder_job import train_autoencoder

        return train_autoencoder(args, dataset, folder, extras)
    rows, identity = dataset.train, request.identity(dataset.train)
    if not folder.already_done(identity):
        if folder.resuming:
            checkpoints = resumed(folder.checkpoint, rows.shape, writes=folder.chief)
        else:
            plan = to_json(choose_plan(request, rows.shape, len(rows)))
            header = {"identity": identity, "plan": plan}
            checkpoints = Checkpoints(folder.checkpoint, header, writes=folder.chief)
        folder.start()
        monitor = RunMonitor(folder.logs if folder.chief else None)
        run = Run(checkpoints.header["identity"], strategy, monitor, checkpoints)
        try:
            with monitor.watching():
                result = from_json(checkpoints.header["plan"]).fit(rows, run)
                if folder.chief:
                    folder.check_output(folder.overwrite)
                    note("Exporting.")
                    export(result.model, folder.output, extras | {"record": asdict(result.record)})
                    show_result(result, dataset.test)
                    print(f"Saved {folder.output}")
        except (Stopped, KeyboardInterrupt) as stop:
            note(f"{str(stop) or 'Interrupted.'} To go on, add --resume to the same command.")
            return 128 + (monitor.signal or signal.SIGTERM)
        except tf.errors.ResourceExhaustedError as error:  # a full disk, or no memory
            raise OSError(
                f"Out of memory, or of space for {folder.path}: {error.message}"
            ) from error
        wait_for_workers(strategy)
    if folder.chief:
        folder.checkpoint.unlink(missing_ok=True)
    return 0
