channels: [conda-forge, nodefaults]
dependencies:
  - buildifier=8.5
  - clang-format=22.1
  - clang-tools=22.1
  - mypy=2.3
  - python=3.11
  - ruff=0.16
  - shellcheck=0.11
