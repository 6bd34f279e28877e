site_name: lacunar
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [attr_list, def_list, tables, pymdownx.highlight, pymdownx.superfences, toc]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - recommending.md
      - time.md
      - shop.md
      - rules.md
      - correspondence-analysis.md
      - completion.md
      - online.md
  - Topics:
      - reading.md
      - sources.md
      - models.md
      - evaluation.md
      - factorization.md
      - server.md
      - scale.md
      - equivalents.md
  - Methods:
      - methods/recommenders.md
      - methods/time.md
      - methods/correspondence-analysis.md
      - methods/completion.md
      - methods/factorization.md
      - methods/online.md
  - Reference:
      - api.md
      - commands.md
      - model-files.md
      - benchmarks.md
      - architecture.md
