# MobileNetV2 (Sandler, Howard, Zhu, Zhmoginov and Chen, 2018): each block widens, filters every
# channel on its own, and narrows again. The rows of `layers` are those of the paper's table.
netc: 1
name: MobileNetV2
params: {classes: 1000}

inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256,
          mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
  label: {type: class, classes: $classes}

blocks:
  conv_norm:
    params: {width: null, kernel: 1, stride: 1, groups: 1}  # null: each use must give it
    layers:
      - conv: {name: conv, filters: $width, kernel: $kernel, stride: $stride, pad: $kernel // 2,
               groups: $groups, bias: false}
      - batchnorm: {name: norm, act: relu6}
  inverted_residual:
    params: {width: null, stride: 1, expansion: 6}
    layers:
      - conv_norm: {name: expand, width: $input.channels * $expansion, when: $expansion != 1}
      - conv_norm: {name: depthwise, width: $expand.channels, groups: $expand.channels,
                    kernel: 3, stride: $stride}
      - conv: {name: project, filters: $width, kernel: 1, bias: false}
      - batchnorm: {name: norm}
      - add: {name: shortcut, from: [norm, input],
              when: $stride == 1 and $input.channels == $width}

layers:
  - conv_norm: {name: stem, width: 32, kernel: 3, stride: 2}
  - inverted_residual: {name: stage1, width: 16, expansion: 1}
  - inverted_residual: {name: stage2, width: 24, repeat: 2, each: {stride: [2, 1]}}
  - inverted_residual: {name: stage3, width: 32, repeat: 3, each: {stride: [2, 1]}}
  - inverted_residual: {name: stage4, width: 64, repeat: 4, each: {stride: [2, 1]}}
  - inverted_residual: {name: stage5, width: 96, repeat: 3}
  - inverted_residual: {name: stage6, width: 160, repeat: 3, each: {stride: [2, 1]}}
  - inverted_residual: {name: stage7, width: 320}
  - conv_norm: {name: head, width: 1280}
  - globalavgpool: {name: pool, dropout: 0.2}
  - dense: {name: fc, units: $classes, predicts: label}

train:
  optimizer: {type: adamw, lr: 0.002}
  schedule: {type: cosine, warmup: 1}
  augment: [crop, mirror]
