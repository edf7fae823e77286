inputs: {v: {type: tensor, shape: [4]}}
layers:
  - relu: {repeat: 1000000000}
