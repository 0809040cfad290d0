"""Fits the components: the bijection from the data to coordinates in order of importance.

`choice.choose_fitter` turns the user's `FitSettings` into one of four fitters:

| The data and the settings         | Fitter             | In                 |
| --------------------------------- | ------------------ | ------------------ |
| A table, or `n_neighbors` (a map) | `TableFitter`      | `tables/fitter.py` |
| Images                            | `ImageFitter`      | `images/fitter.py` |
| `flow=` names or gives a flow     | `ChosenFlowFitter` | `flows/chosen.py`  |
| `--recipe=paper`                  | `PaperFitter`      | `flows/paper.py`   |

Every `Fitter.fit` (`base.py`) has the same outline:

1. `TrainingData` (`training_data.py`) holds out the validation rows, scales the columns, and finds
   linear PCA (`linear.py`, `wide.py`).
2. The fitter trains its stages. A stage gives layers, loss terms and batches to the one training
   loop, `tfnpca._training.loop.train`.
3. `summarize` (`outcome.py`) measures the model, and makes the `FitSummary` (`summary.py`).

The stages are these:

- A table has an invertible autoencoder on its leading principal coordinates. Ridge regressions
  then predict the other coordinates. Its density is a mixture, fitted later by `tfnpca._density`.
- Images have an invertible autoencoder for their components, and then a separate flow on the
  pixels for their density.
- A chosen flow trains for likelihood and reconstruction at once.
- The paper's flow trains for likelihood alone.

The first three start at linear PCA, and keep what they trained only if it clearly beats that on
the validation rows. `validation.py` has the rule, and `selection.py` applies it to checkpoints.

`linear_autoencoder/` stands apart: it is what `PCAAutoencoder` trains.
"""
