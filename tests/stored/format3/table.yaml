netc: 1
name: Table
inputs:
  size: {type: tensor, shape: [1], missing: true}
  day: {type: date, format: "%d/%m/%Y", cycles: [week]}
  town: {type: class, unknown: true}
  marks: {type: labels, separator: "|"}
layers:
  - concat: {from: [size, day, town]}
  - dense: {name: scores, units: $marks.classes, predicts: marks}
data: {source: rows.csv, split: {val: 0.25}}
train: {optimizer: {lr: 0.1}, epochs: 40}
