# The job of launch.cc, which supplies the model: the next byte of Lockstep's own source code.
data:
  format: text
  length: 64
  train: ["../../engine/**/*.cc", "../../engine/**/*.h"]

train: {batch: 16, steps: 300, clip_norm: 1}
optimizer: {type: adamw, lr: 3e-3}
cluster: {workers: 2}
