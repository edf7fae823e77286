# A classifier that starts from a trained autoencoder's encoder, and so needs few labels.
#   netc train specs/autoencoder.yaml
#   netc train specs/encoder_classifier.yaml
# `--set weights=null` starts the same network from random weights.
netc: 1
name: EncoderClassifier
params: {weights: ../build/autoencoder/weights.safetensors, labels: 1000}

inputs:
  image: {like: encoder.image}
  label: {type: class, classes: 10}

modules:
  encoder: {spec: autoencoder.yaml, weights: $weights, outputs: [code]}

layers:
  - encoder: {from: image}
  - dense: {name: hidden, units: 256, act: relu, dropout: 0.5}
  - dense: {name: head, units: $label.classes}
  - softmax: {name: probs, predicts: label}

data:
  source: mnist
  split: {val: 0.02}

train:
  examples: $labels
  optimizer: {type: adam, lr: 0.002}
  schedule: one_cycle
  batch: 50
  epochs: 30
