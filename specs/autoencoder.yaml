# Squeezes a digit into a short code, and rebuilds it from that (Hinton and Salakhutdinov, 2006).
#   netc train specs/autoencoder.yaml
#   netc run build/autoencoder/model.onnx digit.png -o rebuilt/
#   netc run build/autoencoder/encode.onnx digits/ -o codes.npy
netc: 1
name: Autoencoder
params: {code: 32, noise: 0, bits: false}

inputs:
  image: {type: image, shape: [1, 28, 28]}

layers:
  - flatten
  - corrupt: {rate: $noise, when: $noise > 0}
  - dense: {name: encode1, units: 512, act: relu}
  - dense: {name: encode2, units: 256, act: relu}
  - dense: {name: squeeze, units: $code}
  - batchnorm: {name: centre, when: $bits}  # so that each bit is on half of the time
  - binarise: {name: code, when: $bits}
  - dense: {name: decode1, units: 256, act: relu}
  - dense: {name: decode2, units: 512, act: relu}
  - dense: {name: decode3, units: 784}
  - reshape: {name: logits, shape: [1, 28, 28]}
  - sigmoid: {name: rebuilt, predicts: image}

entries:
  reconstruct: {}
  encode: {outputs: [code]}

data:
  source: mnist
  split: {val: 0.02}

train:
  loss: bce(logits, image)
  metrics: {mse: "mse(rebuilt, image)"}
  optimizer: {type: adam, lr: 0.003}
  schedule: one_cycle
  batch: 128
  epochs: 8
