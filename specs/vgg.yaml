# VGG-16 (Simonyan and Zisserman, 2014). `--set depth=4` gives VGG-19, and `--set depth=2` VGG-13.
netc: 1
name: Vgg
params: {classes: 1000, depth: 3}  # the convolutions in each of the last three stages

inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256,
          mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
  label: {type: class, classes: $classes}

init: he
defaults:
  conv: {kernel: 3, pad: 1, act: relu}

layers:
  - conv: {filters: 64, repeat: 2}
  - maxpool: 2
  - conv: {filters: 128, repeat: 2}
  - maxpool: 2
  - conv: {filters: 256, repeat: $depth}
  - maxpool: 2
  - conv: {filters: 512, repeat: $depth}
  - maxpool: 2
  - conv: {filters: 512, repeat: $depth}
  - maxpool: 2
  - flatten
  - dense: {name: fc6, units: 4096, act: relu, dropout: 0.5}
  - dense: {name: fc7, units: 4096, act: relu, dropout: 0.5}
  - dense: {name: fc8, units: $classes, init: {normal: 0.01}, predicts: label}

train:
  optimizer: {type: sgd, lr: 0.005, momentum: 0.9, weight_decay: 5e-4}
  schedule: one_cycle
  batch: 32
  augment: [crop, mirror]
