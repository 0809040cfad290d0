# Zensical reads this file. `make docs` first runs docs/site/gather.py, which fills docs_dir.
site_name: tfnpca
site_description: Nonlinear PCA that inverts exactly
docs_dir: build/docs
site_dir: build/site
use_directory_urls: false  # so that the pages also open from disk

theme:
  font: false  # the site asks no other server for anything
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/doctests.py]
            docstring_style: google
            docstring_section_style: list
            inherited_members: true
            filters:
              - "!^_"
              # These are for Keras and for our own training loop.
              - "!^(as_model|bijector|block|freeze|(named|read|write)_weights|(test|train)_step)$"
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - examples.md
  - Tables and images:
      - replacing-pca.md
      - understanding.md
      - tables.md
      - monitoring.md
      - maps.md
      - plots.md
      - report.md
      - autoencoder.md
  - The command line:
      - files.md
      - training.md
      - applying.md
      - evaluation.md
  - TensorFlow and deployment:
      - keras.md
      - tfp.md
      - saved-model.md
      - deploying.md
  - Method and results:
      - method.md
      - paper.md
      - benchmarks.md
  - Reference:
      - reference/estimators.md
      - reference/tensorflow.md
      - reference/plots.md
      - reference/commands.md
      - changelog.md
