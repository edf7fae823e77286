# AlexNet's layers and wiring, at a quarter of its width or less, on 32x32 pictures.
# `change` alters one thing:
#   none        two towers, the paper's LRN, overlapping pools
#   no_lrn      no LRN
#   strong_lrn  alpha 0.1, as these activations are too small for 1e-4 to act on
#   no_overlap  2x2 pools, with results of the same size
#   one_tower   half the filters, but for conv5 and the dense layers, as in the paper
#   connected   every layer reads both towers
#   no_conv4    one middle layer fewer
netc: 1
name: SmallAlexNet
params: {change: none}

inputs:
  image: {type: image, shape: [3, 32, 32], resize: 36, mean: [123.7, 116.8, 103.9], std: 58}
  label: {type: class, classes: 10}

towers: 1 if $change == 'one_tower' else 2
init: he
defaults:
  conv:
    kernel: 3
    pad: same
    act: relu
    reads: "'all' if $change in ['connected', 'one_tower'] else 'own'"
  maxpool: {kernel: 2 if $change == 'no_overlap' else 3, stride: 2, ceil: true}
  lrn: {size: 5, k: 2, alpha: 0.1 if $change == 'strong_lrn' else 1e-4, over: sum}

layers:
  - conv: {name: conv1, filters: 12 if $change == 'one_tower' else 24, kernel: 5, stride: 2, pad: 2,
           reads: all}
  - lrn: {when: $change != 'no_lrn'}
  - maxpool: {expect: [$conv1.channels, 8, 8]}
  - conv: {name: conv2, filters: $conv1.channels * 2}
  - lrn: {when: $change != 'no_lrn'}
  - maxpool
  - conv: {name: conv3, filters: $conv2.channels, reads: all}
  - conv: {name: conv4, filters: $conv2.channels, when: $change != 'no_conv4'}
  - conv: {name: conv5, filters: 48}
  - maxpool
  - flatten
  - dense: {name: fc6, units: 128, act: relu, dropout: 0.2}
  - dense: {name: fc7, units: 128, act: relu, dropout: 0.2}
  - dense: {name: fc8, units: 10, towers: 1, init: {normal: 0.01}}
  - softmax: {name: probs, predicts: label}

data:
  source: imagenette

train:
  optimizer: {type: sgd, lr: 0.03, momentum: 0.9, weight_decay: 5e-4}
  schedule: one_cycle
  epochs: 6
  batch: 64
  augment: [crop, mirror]
