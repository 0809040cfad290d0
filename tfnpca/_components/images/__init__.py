"""The default components and density of images, which are two flows that are trained apart.

`fitter.py` runs the two stages, with the layers of `architecture.py`:

1. `autoencoder_stage.py` trains an invertible autoencoder to reconstruct from any k. Two of its
   loss terms are guided by `descriptor.py`, which reduces the features of `features.py`.
   `calibration.py` makes a model of its weights.
2. `density_stage.py` trains a spline flow on the pixels for likelihood.
"""
