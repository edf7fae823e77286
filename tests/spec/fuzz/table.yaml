inputs:
  numbers: {type: tensor, shape: [3], missing: true}
  day: {type: date, format: "%d/%m/%Y", cycles: [week]}
  town: {type: class, classes: [a, b], unknown: true}
  topics: {type: labels, classes: [p, q, r], separator: ","}
  price: {type: tensor, shape: [1], scale: standard}
layers:
  - concat: {name: row, from: [numbers, day, town]}
  - dense: {units: 1, predicts: price}
  - dense: {from: row, units: $topics.classes, predicts: topics}
train: {metrics: [f1, mae], schedule: {type: step, at: [1]}, lr_scale: {dense1: 0.5}}
