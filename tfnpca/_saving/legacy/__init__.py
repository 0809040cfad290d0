"""Opens what formats 1 to 3 saved, and applies it. No other code depends on how this works.

To today's format:
    migration.py, tags.py, configs.py  a model's description and arrays
    pickles.py, estimator_state.py     a pickle's class names and attributes
    checkpoints.py                     a checkpoint, by flow_checkpoints.py or table_checkpoints.py
    reading.py, splits.py              the rows that a checkpoint or a model is bound to

What today's fits no longer make, so that an old model gives the results that it gave:
    model.py                           the model
    ensemble.py, resampled.py          its densities
    *conditional.py                    its imputation and contributions
    flows.py and the other files       its layers
"""
