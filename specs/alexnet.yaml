# AlexNet (Krizhevsky, Sutskever and Hinton, 2012), wired as the paper's two GPUs were.
# The network is the paper's. `init` and `train` are set so that it learns from a small folder of
# photographs; alexnet_paper.yaml has the paper's own, which need ImageNet's size.
netc: 1
name: AlexNet
params: {classes: 1000}  # with --data, as many as the data has

inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256, mean: [123.7, 116.8, 103.9], std: 58}
  label: {type: class, classes: $classes}

towers: 2  # widths are totals, split evenly; pools and norms stay in their tower
init: he
defaults:
  conv: {act: relu}
  maxpool: {kernel: 3, stride: 2}
  lrn: {size: 5, k: 2, alpha: 1e-4, beta: 0.75, over: sum}

layers:
  - conv: {name: conv1, filters: 96, kernel: 11, stride: 4, pad: 2, expect: [96, 55, 55]}
  - lrn
  - maxpool
  - conv: {name: conv2, filters: 256, kernel: 5, pad: 2, reads: own}
  - lrn
  - maxpool
  - conv: {name: conv3, filters: 384, kernel: 3, pad: 1, reads: all}  # the towers cross here
  - conv: {name: conv4, filters: 384, kernel: 3, pad: 1, reads: own}
  - conv: {name: conv5, filters: 256, kernel: 3, pad: 1, reads: own}
  - maxpool
  - flatten
  - dense: {name: fc6, units: 4096, act: relu, dropout: 0.5}
  - dense: {name: fc7, units: 4096, act: relu, dropout: 0.5}
  - dense: {name: fc8, units: $classes, towers: 1, init: {normal: 0.01}}
  - softmax: {name: probs, predicts: label}

entries:
  classify: {outputs: [probs]}  # model.onnx
  ten_crop:  # ten_crop.onnx, the paper's test: the mean over corners, centre and their mirrors
    inputs:
      image: {like: image, shape: [3, 256, 256]}
    layers:
      - crops: 224
      - map: {axis: crop, layers: [self]}
      - reduce: {name: probs, axis: crop, how: mean, predicts: label}

train:
  loss: cross_entropy(fc8, label)
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9, weight_decay: 5e-4}
  schedule: one_cycle
  epochs: 8
  batch: 64
  augment: [crop, mirror, pca_colour]
  metrics: [top1, top5]
