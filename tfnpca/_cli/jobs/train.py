"""`train`: reads the data, and only then starts TensorFlow, so that a bad file fails at once."""

import argparse
from dataclasses import replace

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.train import fit_settings
from tfnpca._cli.jobs.run_folder import RunFolder
from tfnpca._cli.jobs.training_data import open_training_data, should_standardize
from tfnpca._core import deferred


def train(args: argparse.Namespace) -> int:
    settings = fit_settings(args)
    with RunFolder(args.output, resume=args.resume, overwrite=args.overwrite) as folder:
        resumed_identity = folder.resumed_identity()
        dataset = open_training_data(args, resumed_identity)
        standardize = should_standardize(args, dataset, resumed_identity)
        settings = replace(settings, standardize=standardize)
        start_tensorflow()
        return deferred.fit_job.train(args, settings, folder, dataset)
