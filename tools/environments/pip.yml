# For fetching cuDNN's frontend on a machine that has no pip.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pip
