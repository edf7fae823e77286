# A network with far more weights than its 1,000 digits can settle, so that it overfits.
#   netc train dropout.yaml --sweep rate=0,0.5
netc: 1
name: Overfit
params: {rate: 0.5}

inputs:
  image: {type: image, shape: [1, 28, 28], mean: 33.3, std: 78.6}
  label: {type: class, classes: 10}

init: he

layers:
  - flatten
  - dense: {name: hidden, units: 256, act: relu, dropout: $rate, repeat: 2}
  - dense: {name: scores, units: 10}
  - softmax: {name: probs, predicts: label}

data:
  source: mnist
  split: {val: 0.03}

train:
  optimizer: {type: sgd, lr: 0.02, momentum: 0.9}
  examples: 1000
  epochs: 40
  batch: 100
