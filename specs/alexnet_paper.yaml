# AlexNet with the paper's own initial weights and recipe. They were made for ImageNet's 1.2 million
# images; on a small folder, use alexnet.yaml. Caffe's authors found that biases of 1 left the loss
# flat, and used 0.1: `--set bias=0.1`.
extends: alexnet.yaml
params: {bias: 1}

inputs:
  image: {std: 1}  # the mean is subtracted, and nothing more

init: {normal: 0.01}
layers:
  - conv: {name: conv2, init: {bias: $bias}}
  - conv: {name: conv4, init: {bias: $bias}}
  - conv: {name: conv5, init: {bias: $bias}}
  - dense: {name: fc6, init: {bias: $bias}}
  - dense: {name: fc7, init: {bias: $bias}}

train:
  schedule: {type: plateau, max: top1, factor: 0.1, patience: 5}  # when validation error stalls
  epochs: 90
  batch: 128
