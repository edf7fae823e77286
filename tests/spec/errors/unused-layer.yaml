inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: {name: hidden, units: 4}
  - dense: {from: v, units: 2}
