# Two convolutions and a dense layer for handwritten digits. The data is downloaded once;
# `--data fashion-mnist` trains the same network on clothes.
netc: 1
name: MnistCnn

inputs:
  image: {type: image, shape: [1, 28, 28], mean: 33.3, std: 78.6}
  label: {type: class, classes: 10}

defaults:
  conv: {kernel: 5, pad: same}
  maxpool: {kernel: 2, act: relu}  # the same as ReLU before the pool, on a quarter of the values

layers:
  - conv: 32
  - maxpool
  - conv: 64
  - maxpool
  - flatten
  - dense: {units: 1024, act: relu, dropout: 0.5}
  - dense: 10
  - softmax: {name: probs, predicts: label}

data:
  source: mnist
  split: {val: 0.02}  # held out from the training images; `netc eval` uses the test images

train:
  optimizer: {type: adam, lr: 0.003}
  schedule: one_cycle
  epochs: 3
  batch: 128
