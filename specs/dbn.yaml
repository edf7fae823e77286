# A deep belief net (Hinton, Osindero and Teh, 2006). Each RBM first learns from the one below, by
# contrastive divergence and with no labels. Then all of them learn to classify, from few labels.
# `--set pretrain=false` leaves the first part out.
netc: 1
name: DeepBeliefNet
params: {pretrain: true, labels: 1000, k: 1}

inputs:
  image: {type: image, shape: [1, 28, 28]}
  label: {type: class, classes: 10}

layers:
  - flatten: {name: pixels, from: image}
  - rbm: {name: rbm1, units: 500, k: $k}
  - reshape: {name: rebuilt, from: rbm1.reconstruction, shape: [1, 28, 28], predicts: image}
  - rbm: {name: rbm2, from: rbm1, units: 500, k: $k}
  - dense: {name: head, units: $label.classes}
  - softmax: {name: probs, predicts: label}

entries:
  classify: {}
  reconstruct: {outputs: [rebuilt]}

data:
  source: mnist
  split: {val: 0.02}

train:
  optimizer: {type: sgd, lr: 0.1, momentum: 0.5, weight_decay: 2e-4}
  batch: 100
  epochs: 3
  stages:
    - when: $pretrain
      steps: [{update: rbm1, loss: rbm1.divergence}]
      metrics: {error: "mse(rbm1.reconstruction, pixels)"}
    - when: $pretrain
      steps: [{update: rbm2, loss: rbm2.divergence}]
      metrics: {error: "mse(rbm2.reconstruction, rbm1)"}
    - loss: cross_entropy(head, label)
      examples: $labels
      optimizer: {type: adam, lr: 0.005}
      schedule: one_cycle
      batch: 50
      epochs: 30
