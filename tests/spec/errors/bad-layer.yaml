inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense:
    name: hidden
    units: 4
  - relu: {from: hidden}
