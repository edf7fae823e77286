# torchvision's AlexNet: one narrower column, and no LRN. The layers are numbered as torchvision's
# are, so its state dict loads unchanged with --weights.
netc: 1
name: AlexNet
params: {classes: 1000}

inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256,
          mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
  label: {type: class, classes: $classes}

init: he
blocks:
  features:
    defaults:
      conv: {kernel: 3, pad: 1, act: relu}
      maxpool: {kernel: 3, stride: 2}
    layers:
      - conv: {name: 0, filters: 64, kernel: 11, stride: 4, pad: 2}
      - maxpool
      - conv: {name: 3, filters: 192, kernel: 5, pad: 2}
      - maxpool
      - conv: {name: 6, filters: 384}
      - conv: {name: 8, filters: 256}
      - conv: {name: 10, filters: 256}
      - maxpool
  classifier:
    - dropout
    - dense: {name: 1, units: 4096, act: relu, dropout: 0.5}
    - dense: {name: 4, units: 4096, act: relu}
    - dense: {name: 6, units: $classes, init: {normal: 0.01}}

layers:
  - features: {name: features, expect: [256, 6, 6]}
  - flatten
  - classifier: {name: classifier, predicts: label}

train:
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9, weight_decay: 5e-4}
  schedule: one_cycle
  augment: [crop, mirror]
