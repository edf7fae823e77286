name: Blocks
params: {n: 2, width: $n * 2, mode: relu}
inputs:
  image: {type: image, shape: [3, 6, 6], resize: 8, mean: [1, 2, 3], std: 50}
  label: {type: class, classes: [a, b]}
towers: 2
init: he
defaults: {conv: {kernel: 3, pad: 1}}
blocks:
  unit:
    params: {width: 4, stride: 1, kind: $mode}
    layers:
      - conv: {name: main, filters: $width, kernel: 1, stride: $stride, act: $kind}
      - batchnorm: {name: norm, when: $kind != 'none'}
      - conv: {name: skip, from: input, filters: $width, kernel: 1, stride: $stride,
               when: $stride != 1 or $input.channels != $width}
      - add: {from: [norm, skip], dropout: 0.1}
layers:
  - conv: {filters: $width, reads: all, expect: [4, 6, 6]}
  - unit: {name: stage, width: 6, each: {stride: [2, 1]}}
  - globalavgpool
  - dense: {name: scores, units: $label.classes, towers: 1, init: {normal: 0.1}}
  - softmax: {name: probs, predicts: label}
entries:
  classify: {outputs: [probs]}
  views:
    inputs: {image: {like: image, shape: [3, 8, 8]}}
    layers: [crops: 6, map: {axis: crop, layers: [self]}, reduce: {axis: crop, predicts: label}]
train:
  loss: cross_entropy(scores, label)
  optimizer: {type: sgd, lr: 0.1}
  augment: [mirror]
  stages: [{freeze: [stage], epochs: 1}, {schedule: cosine}]
