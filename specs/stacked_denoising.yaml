# Stacked denoising autoencoders (Vincent and others, 2010). Each layer first learns to rebuild its
# own input, with tied weights and no labels. Then all of them learn to classify, from few labels.
# `--set pretrain=false` leaves the first part out.
netc: 1
name: StackedDenoising
params: {pretrain: true, labels: 1000}

inputs:
  image: {type: image, shape: [1, 28, 28]}
  label: {type: class, classes: 10}

modules:
  first: [{dense: {name: dense, units: 500, act: sigmoid}}]
  second: [{dense: {name: dense, units: 500, act: sigmoid}}]

layers:
  - flatten: {name: pixels, from: image}
  - corrupt: 0.4
  - first
  - dense: {name: rebuild1, units: 784, tie: first.dense.T}
  - reshape: {name: rebuilt, shape: [1, 28, 28], act: sigmoid, predicts: image}

  - first: {name: features1, from: pixels}
  - corrupt: 0.4
  - second
  - dense: {name: rebuild2, units: 500, tie: second.dense.T}

  - second: {name: features2, from: features1}
  - dense: {name: head, units: $label.classes}
  - softmax: {name: probs, predicts: label}

entries:
  classify: {}
  reconstruct: {outputs: [rebuilt]}

data:
  source: mnist
  split: {val: 0.02}

train:
  optimizer: {type: adam, lr: 0.01}
  schedule: one_cycle
  batch: 100
  epochs: 3
  stages:
    - when: $pretrain
      steps: [{update: [first, rebuild1], loss: "bce(rebuild1, pixels, how=sum)"}]
    - when: $pretrain
      steps: [{update: [second, rebuild2], loss: "bce(rebuild2, features1, how=sum)"}]
    - loss: cross_entropy(head, label)
      examples: $labels
      optimizer: {lr: 0.005}
      batch: 50
      epochs: 30
