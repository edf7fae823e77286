inputs: {steps: {type: tensor, shape: [T, 4]}}
layers:
  - flatten
