site_name: pgmdep
theme: readthedocs
exclude_docs: draw_figures.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_source: false, show_root_heading: true, show_root_full_path: false, members_order: source, heading_level: 3}
nav:
  - Tutorial: index.md
  - Networks: networks.md
  - Files: files.md
  - Models: models.md
  - Groups and smooth fields: groups.md
  - Choosing an estimator: estimators.md
  - The true posterior: true-posterior.md
  - Reading the intervals: intervals.md
  - Simulation: simulation.md
  - Missing labels and prediction: prediction.md
  - Sparse and neural fields: flexible.md
  - Checking a fit: checking.md
  - The papers' guarantees: theory.md
  - Your own NumPyro model: numpyro.md
  - Coming from other tools: other-tools.md
  - Command line: command-line.md
  - Saved results: saved-results.md
  - Data sets: datasets.md
  - Devices and hosts: distributed.md
  - Performance: performance.md
  - Limits: limits.md
  - Reference: reference.md
  - Architecture: architecture.md
