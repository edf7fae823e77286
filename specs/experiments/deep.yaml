# Ten hidden layers, to see what the activation and the first weights do to the gradients.
#   netc train deep.yaml --sweep act=sigmoid,relu --sweep init=xavier,he
netc: 1
name: Deep
params: {act: sigmoid}

inputs:
  image: {type: image, shape: [1, 28, 28], mean: 33.3, std: 78.6}
  label: {type: class, classes: 10}

init: xavier

layers:
  - flatten
  - dense: {name: hidden, units: 64, act: $act, repeat: 10}
  - dense: {name: scores, units: 10}
  - softmax: {name: probs, predicts: label}

data:
  source: mnist
  split: {val: 0.03}

train:
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9}
  examples: 4000
  epochs: 5
  batch: 100
