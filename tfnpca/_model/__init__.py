"""A fitted model as data, and the stages that make one.

Start at `pipeline.fit_model`, which is the whole of a fit. It returns a `model.Model`, whose
methods are what the estimators, the commands and the exports call. Only `distribution.py` imports
TensorFlow.
"""
