"""Gradient descent for every model: one loop, which takes a stage and knows nothing else.

Start at `loop.train`. What it is given:

    loop.Stage       one thing to train: an objective, a schedule, first weights and batches
    objective        the loss and its gradient: a flow, a block after it, and the `losses/`
    pca_block        the paper's block, BatchNorm and a PCA rotation, with its `variants`
    schedule         the number of steps, the learning rate and the optimizer's settings
    run.Run          what surrounds a fit: a `monitor`, a `checkpoint`, replicas, a `warm_start`

What it runs is `trainer.Trainer`, which holds the variables and applies one of the `optimizers`.
The stages themselves are in `tfnpca._components`. `keras_support/` lets Keras's own `fit` train
the same objective, for `NeuralPCAFlow`.

`run`, `monitor`, `checkpoint`, `warm_start`, `schedule`, `variants` and `losses.base` need no
TensorFlow, since a fit that takes no step uses them too.
"""
