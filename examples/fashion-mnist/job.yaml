# A small CNN on Fashion-MNIST, split over two workers.
model:
  type: sequential
  layers:
    - conv2d: {channels: 16, kernel: 3, padding: 1}
    - relu
    - max_pool: {kernel: 2}
    - conv2d: {channels: 32, kernel: 3, padding: 1}
    - relu
    - max_pool: {kernel: 2}
    - flatten
    - linear: {features: 128}
    - relu
    - linear: {features: 10}

data:
  format: idx
  train:
    inputs: data/train-images-idx3-ubyte.gz
    targets: data/train-labels-idx1-ubyte.gz
  eval:
    inputs: data/t10k-images-idx3-ubyte.gz
    targets: data/t10k-labels-idx1-ubyte.gz
  normalize: {mean: [0.286], std: [0.353]}  # Of the training images.

train: {batch: 128, epochs: 4}
optimizer: {type: adamw, lr: 3e-3}
schedule: {type: cosine, warmup: 100}
cluster: {workers: 2}
