inputs: {v: {type: tensor, shape: [4]}}
layers: [relu]  # café, saved as Latin-1
