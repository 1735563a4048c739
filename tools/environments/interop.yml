# The peers of the interoperability tests and the benchmarks. Lockstep never links them.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - peft
  - pillow
  - pytorch-cpu=2.14.1
  - pytest
  - pyyaml
  - safetensors
  - transformers
