inputs: {v: {type: tensor, shape: [4]}, y: {type: tensor, shape: [1]}}
layers:
  - dense: {name: out, units: 1}
train:
  loss: mse(out, sum(y))
