inputs: {v: {type: tensor, shape: [4]}}
params: {width: 4}
layers:
  - dense: $width * depth
  - dense: $width / 0
  - dense: $width +
  - expr: {from: v, formula: "x[0]"}
  - dense: $width.__class__
