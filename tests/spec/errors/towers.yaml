inputs: {v: {type: tensor, shape: [4]}}
towers: 2
layers:
  - dense: {units: 4, reads: own}
