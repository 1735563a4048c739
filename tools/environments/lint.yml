# The formatters and linters. clang-22 and llvm-openmp hold headers that clang-tidy needs.
channels: [conda-forge, nodefaults]
dependencies:
  - buildifier=8.5
  - clang-22=22.1
  - clang-format=22.1
  - clang-tools=22.1
  - llvm-openmp=23.1
  - mypy=1.20
  - python=3.13
  - ruff=0.16
  - shellcheck=0.11
