site_name: lacunar
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            # Types are in the signatures, and a dataclass's parameters are in its own docstring.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 2
nav:
  - index.md
  - Guides:
      - recommending.md
      - correspondence-analysis.md
      - completion.md
      - online.md
  - Topics:
      - reading.md
      - models.md
      - evaluation.md
      - factorization.md
      - server.md
      - scale.md
      - equivalents.md
  - Methods:
      - methods/recommenders.md
      - methods/correspondence-analysis.md
      - methods/factorization.md
      - methods/online.md
  - Reference:
      - api.md
      - commands.md
      - model-files.md
      - benchmarks.md
      - architecture.md
