# Classifies short clips of any length: one CNN looks at each frame, and an LSTM at the sequence.
#   netc train specs/frames.yaml --data clips.csv
# The column `clip` names .npy files of shape [frames, 32, 32], and `label` holds the class.
netc: 1
name: Frames
params: {classes: 2, size: 32}

inputs:
  clip: {type: tensor, shape: [T, 1, $size, $size], ragged: true, scale: standard}
  label: {type: class, classes: $classes}

layers:
  - map:
      name: features
      axis: T
      layers:
        - conv: {filters: 16, kernel: 3, stride: 2, pad: 1, bias: false}
        - batchnorm: {act: relu}
        - conv: {filters: 32, kernel: 3, stride: 2, pad: 1, bias: false}
        - batchnorm: {act: relu}
        - flatten
        - dense: {units: 64, act: relu}
  - lstm: {name: motion, size: 64}
  - dense: {name: logits, from: motion.h, units: $label.classes, predicts: label}

train:
  optimizer: {type: adam, lr: 0.003}
  schedule: one_cycle
  clip: 1
  batch: 32
  epochs: 10
