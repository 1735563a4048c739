# The shape of Llama 3 70B. Planning it needs no data:
#   trainctl plan examples/llama/70b.yaml --cluster deploy/clusters/h100.yaml cluster.workers=1024
name: llama-70b
model:
  type: llama
  vocab: 128256
  context: 8192
  layers: 80
  heads: 64
  kv_heads: 8
  width: 8192
  hidden: 28672
  rope_theta: 500000
  norm_eps: 1e-5
data: {format: tokens, train: tokens/*.bin}
train: {batch: 2048, steps: 100000, precision: bf16, clip_norm: 1}
optimizer: {lr: 1.5e-4, betas: [0.9, 0.95], weight_decay: 0.1}
schedule: {type: cosine, warmup: 2000}
