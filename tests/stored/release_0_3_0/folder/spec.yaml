# The spec that this folder was built from, with all that it took from other files.
netc: 1
name: Shapes
inputs:
  image:
    type: image
    shape: [3, 8, 8]
    resize: 10
    mean: 127.5
    std: 127.5
  label: {type: class, classes: 3}
layers:
- conv: {name: conv, filters: 8, kernel: 3, bias: false}
- batchnorm: {name: norm, act: relu}
- maxpool: {kernel: 2}
- flatten
- dense: {name: scores, units: $label.classes, predicts: label}
train:
  optimizer: {type: adam, lr: 0.01}
  epochs: 4
  batch: 4
  precision: fp32
  augment: [crop, mirror]
  best: {min: loss}
