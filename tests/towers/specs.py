"""Small networks that hold every way in which a layer meets towers."""

import yaml

ALEXNET = """
name: Net
inputs:
  image: {type: image, shape: [3, 12, 12]}
  label: {type: class, classes: 3}
towers: 2
init: he
defaults:
  conv: {act: relu, kernel: 3, pad: 1}
  lrn: {size: 3, k: 2, alpha: 0.5, over: sum}
layers:
  - conv: {name: conv1, filters: 8}
  - lrn
  - maxpool: {kernel: 3, stride: 2}
  - conv: {name: conv2, filters: 8, reads: own}
  - lrn
  - conv: {name: conv3, filters: 12, reads: all}
  - conv: {name: conv4, filters: 8, reads: own}
  - maxpool: {kernel: 3, stride: 2}
  - flatten
  - dense: {name: fc6, units: 16, act: relu}
  - dense: {name: fc7, units: 16, act: relu}
  - dense: {name: fc8, units: 3, towers: 1}
train:
  loss: cross_entropy(fc8, label)
  optimizer: {type: sgd, lr: 0.01, momentum: 0.9, weight_decay: 0.0005}
  batch: 4
"""

MIXED = """
name: Net
inputs:
  image: {type: image, shape: [3, 12, 12]}
  label: {type: class, classes: 3}
towers: 2
blocks:
  basic:
    params: {width: 8, stride: 1}
    layers:
      - conv: {name: a, filters: $width, kernel: 3, stride: $stride, pad: 1, bias: false}
      - batchnorm: {name: bn, act: tanh}
      - conv: {name: b, filters: $width, kernel: 3, pad: 1, reads: own}
      - conv: {name: down, from: input, filters: $width, kernel: 1, stride: 2, when: $stride > 1}
      - add: {from: [b, down]}
modules:
  twice:
    - dense: {name: mix, units: 8, act: tanh}
    - layernorm
layers:
  - conv: {name: stem, filters: 8, kernel: 3, stride: 2, act: tanh}
  - conv: {name: wired, filters: 8, kernel: 2, pad: same, reads: [[0], [1, 0]]}
  - groupnorm: {name: groups, groups: 4}
  - basic: {name: same, repeat: 2}
  - basic: {name: wider, width: 12, stride: 2}
  - conv: {name: grouped, filters: 8, kernel: 1, groups: 4}
  - conv: {name: gate, filters: 1, kernel: 1, towers: 1, act: sigmoid}
  - multiply: {name: gated, from: [grouped, gate]}
  - deconv: {name: up, filters: 6, kernel: 2}
  - conv: {name: straddles, filters: 6, kernel: 1, groups: 3}
  - deconv: {name: own_up, filters: 2, kernel: 1, reads: own}
  - concat: {from: [straddles, own_up]}
  - globalavgpool: {name: pooled}
  - twice: {name: once}
  - twice: {name: again}
  - softmax
  - dense: {name: own, units: 8, reads: own, act: tanh}
  - dense: {name: crossed, units: 8, reads: [[1], [1]]}
  - dense: {name: flipped, units: 8, transpose: true, repeat: 3, act: tanh}
  - dense: {name: code, units: 4}
  - dense: {name: back, units: 8, tie: code.T}
  - add: {from: [back, pooled]}
  - dense: {name: out, units: 3, towers: 1}
train:
  loss: cross_entropy(out, label)
  optimizer: {type: adam, lr: 0.003, eps: 0.001}
  clip: 0.2
  batch: 4
"""

GAN = """
name: Net
inputs:
  image: {type: image, shape: [3, 4, 4]}
  z: {type: noise, shape: [3]}
towers: 2
modules:
  generator:
    - dense: {units: 8, act: tanh}
    - dense: {units: 48, act: sigmoid}
    - reshape: [3, 4, 4]
  critic:
    - conv: {filters: 4, kernel: 3, act: tanh}
    - flatten
    - dense: {units: 1, towers: 1}
layers:
  - generator: {name: fake, from: z, predicts: image}
  - critic: {name: on_real, from: image}
  - critic: {name: on_fake, from: fake}
outputs: [fake]
train:
  steps:
    - {update: critic, loss: "bce(on_real, 1) + bce(on_fake, 0)"}
    - {update: generator, loss: "bce(on_fake, 1)"}
  optimizer: {type: sgd, lr: 0.1, momentum: 0.5}
"""


def spec(text, **train):
    document = yaml.safe_load(text)
    return document | {"train": document["train"] | train}
