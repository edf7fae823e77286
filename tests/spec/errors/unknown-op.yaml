inputs: {v: {type: tensor, shape: [4]}}
layers:
  - linear: 4
  - mse
