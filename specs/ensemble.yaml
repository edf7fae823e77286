# The mean of three trained networks' probabilities, as one ONNX file. Train the members with
#   netc train specs/mnist_cnn.yaml --set train.seed=1 -o build/mnist_1    (then 2 and 3)
# and join them with `netc build specs/ensemble.yaml`. A member can be any network with the same
# input shape and classes; each keeps its own pixel scaling.
netc: 1
name: Ensemble
params:
  first: ../build/mnist_1/weights.safetensors
  second: ../build/mnist_2/weights.safetensors
  third: ../build/mnist_3/weights.safetensors

inputs:
  image: {like: a.image}
  label: {like: a.label}

modules:
  a: {spec: mnist_cnn.yaml, weights: $first}
  b: {spec: mnist_cnn.yaml, weights: $second}
  c: {spec: mnist_cnn.yaml, weights: $third}

layers:
  - a: {name: vote_a, from: image}
  - b: {name: vote_b, from: image}
  - c: {name: vote_c, from: image}
  - average: {name: probs, from: [vote_a, vote_b, vote_c], predicts: label}
