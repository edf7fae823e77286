# A four-layer CNN on 2,000 digits, to see how fast each activation learns.
#   netc train activations.yaml --sweep act=relu,tanh --sweep lr=0.01,0.1
netc: 1
name: FourLayers
params:
  act: relu
  lr: 0.01

inputs:
  image: {type: image, shape: [1, 28, 28], mean: 33.3, std: 78.6}
  label: {type: class, classes: 10}

init: xavier
defaults:
  conv: {kernel: 5, act: $act}

layers:  # maxout halves a layer's width, so its layers start twice as wide
  - conv: 16 if $act == 'maxout' else 8
  - maxpool: 2
  - conv: 32 if $act == 'maxout' else 16
  - maxpool: 2
  - flatten
  - dense: {units: 128 if $act == 'maxout' else 64, act: $act}
  - dense: 10
  - softmax: {name: probs, predicts: label}

data:
  source: mnist
  split: {val: 0.03}

train:
  optimizer: {type: sgd, lr: $lr, momentum: 0.9}
  examples: 2000
  epochs: 6
  batch: 100
