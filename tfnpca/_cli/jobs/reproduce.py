"""`reproduce`: reruns a published experiment, and writes `metrics.json` and `report.html`."""

import argparse

from tfnpca._cli.console import start_tensorflow
from tfnpca._core import deferred
from tfnpca._evaluation.experiments.runs import ExperimentSettings
from tfnpca._evaluation.page import write_report


def reproduce(args: argparse.Namespace) -> None:
    settings = ExperimentSettings(args.output, args.seeds, args.steps)
    start_tensorflow()
    if args.experiment == "two_spirals":
        report = deferred.spiral_experiment.run(settings)
    elif args.experiment == "autoencoder":
        report = deferred.autoencoder_experiment.run(settings)
    else:
        report = deferred.image_experiment.run(
            settings, args.experiment, args.data_dir, args.budget
        )
    print(f"Wrote {write_report(args.output, report)}")
