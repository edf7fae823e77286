# The AlexNet of many Keras tutorials: an unpadded 224 input, no towers, no LRN, and dropout after
# each stage. Its windows do not tile their inputs, and `netc check` shows the rows that they drop.
netc: 1
name: KerasAlexNet
params: {classes: 1000}

inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256}  # pixels are scaled to 0..1
  label: {type: class, classes: $classes}

init: xavier_uniform  # Keras's default
defaults:
  conv: {kernel: 3, pad: same, act: relu}
  maxpool: {kernel: 3, stride: 2, dropout: 0.25}

layers:
  - conv: {filters: 96, kernel: 11, stride: 4, pad: valid}
  - maxpool
  - conv: {filters: 256, kernel: 5}
  - maxpool
  - conv: 384
  - conv: 384
  - conv: 256
  - maxpool
  - flatten
  - dense: {units: 4096, act: relu, dropout: 0.5}
  - dense: {units: 4096, act: relu, dropout: 0.5}
  - dense: $classes
  - softmax: {name: probs, predicts: label}

train:
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9}
  schedule: one_cycle
  augment: [crop, mirror]
