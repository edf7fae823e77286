name: class
inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: {name: train, units: 4}
  - dense: {name: a.b, units: 4}
