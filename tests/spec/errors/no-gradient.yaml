inputs: {x: {type: tensor, shape: [4]}}
layers:
  - dense: {name: first, units: 4}
  - dense: {name: second, units: 4}
train:
  steps: [{update: second, loss: "mse(first, x)"}]
