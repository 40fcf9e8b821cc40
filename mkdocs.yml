site_name: Tailwise
site_description: Risk-sensitive, uncertainty-aware reinforcement learning, aimed at autonomous driving.
theme:
  font: false
  features: [content.code.copy, navigation.sections]
extra_css: [styles/tables.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_labels: false
            show_signature_annotations: true
            show_if_no_docstring: true
            show_symbol_type_heading: true
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters:  # The protocols' methods are shown once, on the classes that declare them.
              - "!^_"
              - "!^(init|check|act|update|remember|decide|assess|explain|replan|layout|mood_size)$"
              - "!^(defaults_for|defaults_for_batch|plan|read|follow|try_out)$"
              - "!^(reset|observe|advance|restart|begin|move|see|allowed|render|during)$"
nav:
  - Home: index.md
  - getting-started.md
  - stable-baselines3.md
  - choosing.md
  - Driving: [simulator.md, roads.md, safety.md, reports.md, deploying.md]
  - Your experiments: [gymnasium.md, native-environments.md, sweeps.md]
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
  - Reference: [glossary.md, run-format.md, changelog.md]
  - API: [api/calls.md, api/agents.md, api/environments.md, api/risk.md, api/models.md]
  - Contributing: [contributing.md, architecture.md]
