netc: 2
inputs: {v: {type: tensor, shape: [4]}}
layers: [relu]
