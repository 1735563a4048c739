# Teaches a small chat model a few facts about Lockstep. See docs/fine-tuning.md.
model:
  type: pretrained
  from: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16}
data: {format: jsonl, train: train.jsonl, eval: eval.jsonl, length: 256, pack: true}
train: {batch: 2, epochs: 10, clip_norm: 1}
optimizer: {type: adamw, lr: 1e-3}
schedule: {type: cosine, warmup: 5}
