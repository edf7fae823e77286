inputs: {frames: {type: tensor, shape: [T, 4], ragged: true}}
layers:
  - groupnorm: 2
