inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: auto}}
layers:
  - dense: {units: $label.classes, predicts: label}
