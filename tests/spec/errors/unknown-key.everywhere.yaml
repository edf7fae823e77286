# One independent fault in each part. Nothing that merely follows from them is reported.
params: {unused: $missing}
inputs:
  v: {type: tensor, shape: [4]}
  label: {type: class, clases: 3}
blocks:
  broken: {layer: [relu]}
  wide: [dense: {units: 8, biass: false}]
layers:
  - wide: {name: first, repeat: 3}
  - broken: {width: 3}
  - dense: {name: second, units: 8, tie: first.0.dense1}
  - dense: {name: scores, units: $label.classes, predicts: label}
entries:
  a: {output: [scores]}
  b: {layers: [self, softmax: {axes: C}]}
data: {split: {validation: 0.1}}
train:
  loss: cross_entropy(scores, label)
  epoch: 3
