inputs:
  a: {type: tensor, shape: [4]}
  b: {type: tensor, shape: [4]}
layers:
  - relu
  - add: {from: a}
