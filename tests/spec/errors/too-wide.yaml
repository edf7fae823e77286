inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: 2000000000
  - dense: 2000000000
