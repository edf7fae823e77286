netc: 1
name: Stored
inputs:
  size: {type: tensor, shape: [1], scale: standard}
  remark: {type: text, vocab: 8}
  kind: {type: class, classes: auto}
layers:
  - counts: {from: remark}
  - concat: {from: [counts1, size]}
  - dense: {units: 4, act: tanh}
  - batchnorm
  - dense: {name: scores, units: $kind.classes, predicts: kind}
train:
  optimizer: {type: adam, lr: 0.05}
  epochs: 20
