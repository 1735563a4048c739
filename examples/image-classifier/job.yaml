# Tunes ResNet-50 on your own pictures, which lie in a folder for each class. See
# docs/fine-tuning.md.
model: {type: pretrained, from: microsoft/resnet-50}
data: {format: images, train: photos/train, eval: photos/test, augment: {flip: true}}
train: {batch: 32, epochs: 3}
optimizer: {type: adamw, lr: 2e-4}
schedule: {type: cosine}
