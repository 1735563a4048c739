# A small GPT that predicts the next byte of Lockstep's own source code.
model: {type: gpt2, vocab: 256, context: 128, layers: 2, heads: 4, width: 128}

data:
  format: text
  length: 128
  train: ["../../engine/**/*.cc", "../../kernels/**/*.cc", "../../scheduler/**/*.cc"]
  eval: ["../../comm/**/*.cc"]

train: {batch: 16, steps: 1000, clip_norm: 1, eval_every: 250}
optimizer: {type: adamw, lr: 3e-3, betas: [0.9, 0.95]}
schedule: {type: cosine, warmup: 50, final_lr: 3e-4}
