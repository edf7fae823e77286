# XOR, the smallest function that needs a hidden layer: two sigmoid units, then one.
# The data is in the spec, so `netc train specs/xor.yaml` needs no download.
#   netc run build/xor/model.onnx specs/xor.csv
netc: 1
name: Xor

inputs:
  bits: {type: tensor, shape: [2]}
  answer: {type: class, classes: 2}

layers:
  - dense: {name: hidden, units: 2, act: sigmoid}
  - dense: {name: score, units: 1}
  - sigmoid: {name: probability, predicts: answer}

data:
  rows:
    - {a: 0, b: 0, answer: 0}
    - {a: 0, b: 1, answer: 1}
    - {a: 1, b: 0, answer: 1}
    - {a: 1, b: 1, answer: 0}
  bind: {bits: [a, b]}

train:
  loss: bce(score, answer)
  optimizer: {type: adam, lr: 0.1}
  epochs: 300
  batch: 4
  seed: 0  # with two hidden units, some seeds end in a local minimum
