"""The default components of a table, and of a map, whose first two keep neighbours together.

    principal coordinates → autoencoder on the leading ones → regressions on the others → scaling

`fitter.py` chooses the schedule, and `nonlinear.py` runs these steps in order:

1. `autoencoder.py` sizes an invertible autoencoder, which starts as the identity.
2. `coordinates.py` reads the rows' principal coordinates.
3. `stage.py` trains the autoencoder, on batches from `batches.py`. `scoring.py` compares it with
   linear PCA on the validation rows.
4. `finishing.py` makes the model, with the ridge regressions of `regressions.py`.
"""
