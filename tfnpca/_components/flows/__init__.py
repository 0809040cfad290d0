"""Components from a `NeuralPCAFlow`.

paper    the method as published: `--recipe=paper`
chosen   the default recipe, with a flow that the user chose
stage    what both train: the Keras model's objective, in our own loop
outputs  runs a trained flow over rows
"""
