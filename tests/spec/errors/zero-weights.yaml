inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: {units: 4, init: zeros}
