site_name: Tailwise
site_description: Risk-sensitive, uncertainty-aware reinforcement learning, aimed at autonomous driving.
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_if_no_docstring: true
            show_symbol_type_heading: true
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]
nav:
  - index.md
  - getting-started.md
  - choosing.md
  - Driving: [simulator.md, roads.md, safety.md, reports.md, deploying.md]
  - Your environments: [gymnasium.md, native-environments.md]
  - sweeps.md
  - Methods:
      - risk-measures.md
      - deep-agents.md
      - planning.md
      - bayesian-agents.md
      - bandits.md
      - minimax-bayes.md
      - games.md
      - transfer.md
  - Evidence: [benchmarks.md, reproducing.md]
  - Reference:
      - glossary.md
      - run-format.md
      - api/tailwise.md
      - api/risk.md
      - api/models.md
      - changelog.md
  - Contributing: [contributing.md, architecture.md]
