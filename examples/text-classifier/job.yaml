# Sorts reports of trouble into three kinds, with BERT. See docs/fine-tuning.md.
model: {type: pretrained, from: google-bert/bert-base-uncased}
data: {format: jsonl, train: train.jsonl, eval: eval.jsonl, length: 32}
train: {batch: 6, epochs: 6, clip_norm: 1}
optimizer: {type: adamw, lr: 5e-5}
schedule: {type: linear, warmup: 3}
checkpoint: {keep_best: false}
