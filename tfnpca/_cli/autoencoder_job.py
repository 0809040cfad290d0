"""`--model=autoencoder`."""

import argparse
import warnings
from typing import Any

import numpy as np

from tfnpca._cli.display import error_table
from tfnpca._cli.run_folder import RunFolder
from tfnpca._errors import note
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._io.dataset import Dataset
from tfnpca._model.scores import doubling, errors
from tfnpca._recipes.linear import linear_pca


def train_autoencoder(
    args: argparse.Namespace, dataset: Dataset, folder: RunFolder, extras: dict[str, Any]
) -> int:
    """Fits take seconds to minutes, so there are no checkpoints: `--resume` starts again."""
    model = PCAAutoencoder(args.components, standardize=args.standardize, random_state=args.seed)
    model.set_params(batch_size=args.batch_size or model.batch_size)
    identity = {"the data's fingerprint": dataset.train.fingerprint, **model.get_params()}
    if not folder.chief or folder.already_done(identity):
        return 0
    with warnings.catch_warnings(record=True) as caught:
        model.set_params(verbose=1)._fit_rows(dataset.train)
    model.set_params(verbose=0)
    for warning in caught:
        note(f"warning: {warning.message}")
    model._origin = extras | {"record": {"identity": identity}}
    folder.check_output(folder.overwrite)
    model.save(folder.output, overwrite=True)
    if len(dataset.test):
        _show(model, dataset)
    print(f"Saved {folder.output}")
    return 0


def _show(model: PCAAutoencoder, dataset: Dataset) -> None:
    ks = doubling(model.n_components_)
    yardstick = linear_pca(dataset.train, standardize=model.standardize)
    linear = errors(yardstick, dataset.test, ks).mean(axis=0)
    x = dataset.test.take().reshape(len(dataset.test), -1)
    z = model._model.encode(x.astype(float))
    decoded = (model.inverse_transform(z[:, :k]).reshape(x.shape) for k in ks)
    ours = [float(np.mean(np.square((rows - x) / model.scale_))) for rows in decoded]
    print(f"Mean squared error on {len(x):,} test rows:")
    print(error_table(ks, ours, linear, "autoencoder"))
