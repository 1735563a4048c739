# The shape of Llama 3 8B. Planning it needs no data:
#   trainctl plan examples/llama/8b.yaml --cluster deploy/clusters/h100.yaml cluster.workers=128
name: llama-8b
model:
  type: llama
  vocab: 128256
  context: 8192
  layers: 32
  heads: 32
  kv_heads: 8
  width: 4096
  hidden: 14336
  rope_theta: 500000
  norm_eps: 1e-5
data: {format: tokens, train: tokens/*.bin}
train: {batch: 256, steps: 100000, precision: bf16, clip_norm: 1}
optimizer: {lr: 3e-4, betas: [0.9, 0.95], weight_decay: 0.1}
schedule: {type: cosine, warmup: 2000}
