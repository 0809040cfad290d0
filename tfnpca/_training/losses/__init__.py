"""The loss terms, one to a file. A stage's loss is the weighted sum of those that it lists.

Adding a term takes two files:

1. Write a subclass of `base.LossTerm` in a new file here. It needs a `name` and a `__call__`:

       class Sparsity(LossTerm):
           name = "sparsity"

           def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
               return tf.reduce_mean(tf.abs(encoded.whitened), axis=1)

2. Put it, as `Sparsity(weight=0.1)`, in the `loss_terms` of one stage:

       a table or a map                        `_components/tables/stage.py`
       images                                  `_components/images/fitter.py`
       `NeuralPCAFlow`, and so a chosen flow   `keras_model.py`

The loop then minimises it, and logs it under its name. The images' terms are saved in checkpoints,
so one of those also needs a tag: `class Sparsity(LossTerm, tag="sparsity")`.

To test its sign, see `tests/training/test_losses.py`.
"""
