# A number from a table's columns. houses.csv holds made-up rows; for a table of your own, change
# `inputs` and `bind`. The scaling is fitted on the training rows and exported with the network, so
# the ONNX file takes and gives values in the table's own units.
netc: 1
name: Regression

inputs:
  features: {type: tensor, shape: auto, scale: standard}
  district: {type: class, classes: auto}  # a column of names
  price: {type: tensor, shape: [1], scale: standard}

layers:
  - embed: {name: place, from: district, size: 4}
  - concat: {from: [features, place]}
  - dense: {units: 64, act: silu, repeat: 2}
  - dense: {name: estimate, units: 1, predicts: price}

data:
  source: houses.csv
  bind: {features: [area, rooms, age]}  # the other inputs read the columns of their own names
  split: {val: 0.15, test: 0.15}

train:
  loss: huber(estimate, price)
  metrics: [mae]
  optimizer: {type: adamw, lr: 0.01}
  schedule: cosine
  epochs: 100
  batch: 32
  best: {min: mae, patience: 30}
