inputs: {v: {type: tensor, shape: [4]}}
params: {width: 4}
layers:
  - dense: {name: hidden, units: $widht}
  - add: {from: [hiden, last]}
  - relu: {name: last}
