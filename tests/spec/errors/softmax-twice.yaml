inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: 3}}
layers:
  - dense: {name: scores, units: 3}
  - softmax: {name: probs}
train:
  loss: cross_entropy(probs, label)
