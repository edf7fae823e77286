inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: {name: hidden, units: 4}
  - dense: {name: hidden, units: 8}
  - reshape: [2, 4]
