inputs: {v: {type: tensor, shape: [4]}}
layers:
  - dense: {name: encode, units: 2}
  - dense: {name: decode, units: 4, tie: encode}
