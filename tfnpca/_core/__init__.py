"""What all the other folders share. Nothing here knows what a model is.

- `errors`, `names`, `files`: messages, the spelling of categories, and safe writes.
- `arrays`, `tensorflow_arrays`, `onnx_arrays`: one array namespace for three libraries.
- `ode`, `replicas`, `winograd`: the TensorFlow kernels that layers and losses need.
- `specs`: settings and weights in the form in which they are saved.
- `rows`, `splitting`, `duplicates`, `neighbors`, `statistics`: access to the data, held-out rows
  and moments.
- `streams`: the numbers that keep a fit's random draws apart.
- `deferred`: the modules that are imported only when they are first used.
"""
