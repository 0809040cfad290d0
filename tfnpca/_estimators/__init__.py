"""The scikit-learn estimators. Start at `neural_pca.NeuralPCA.fit`.

An estimator checks its input, hands the work to a model from `tfnpca._model`, and gives the
result back in the user's own terms. It has no mathematics of its own.

- `neural_pca` and `autoencoder` are the two estimators, and `base` is what they share.
- `parameters` checks their parameters. `inputs` checks numbers and images, and `table_inputs`
  tables that have categories or missing values. `data_info` is what they remember of the columns.
- `warm_start` checks that a fit can go on from an earlier one.
- `persistence` puts a `NeuralPCA`'s model into a pickle, and `loading` opens a saved folder.
- `keras_flow` makes `NeuralPCA.flow_`, and `scoring` is `rank_score`.
"""
