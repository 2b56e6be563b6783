site_name: partialcp
site_description: Conformal prediction when labels are ambiguous
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
extra_css: [site.css]
hooks: [tools/docs_pages.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - tutorial.md
  - Prediction sets:
      - usage.md
      - which-rule.md
      - annotations.md
      - verified.md
      - shift.md
      - report.md
      - training.md
  - Labels:
      - aggregate.md
      - certified.md
      - gate.md
  - jobs.md
  - Data:
      - files.md
      - exports.md
      - nested.md
      - large-data.md
  - Evidence:
      - guarantees.md
      - performance.md
      - reproduction.md
  - Reference:
      - api.md
      - commands.md
      - options.md
      - formats.md
      - changelog.md
  - Development:
      - architecture.md
      - contributing.md
