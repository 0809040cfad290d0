"""Reports: self-contained HTML pages on fitted models.

Every page is a list of `page.Section`s, which `page` writes. There are three sources of sections:

- `builder` explains what one model makes of some rows, with the files in `sections`. It needs no
  TensorFlow.
- `comparison` measures saved models beside linear PCA with `metrics`, and shows the results with
  the files in `comparison_sections`.
- `experiments` train and compare the models of published experiments.
"""
