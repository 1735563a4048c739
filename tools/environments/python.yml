# What builds `import lockstep`, and the Python of `./dev exec python`.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - numpy=2.*
  - nanobind=2.*
