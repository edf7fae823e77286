# A generative adversarial network (Goodfellow and others, 2014; Radford, Metz and Chintala, 2016).
#   netc train specs/gan.yaml
#   netc run build/gan/model.onnx -n 64 --seed 1 -o samples/
# `--set k=3` gives the critic three steps in each round. `--set minimax=true` gives the generator
# the game's own loss, in place of the non-saturating one.
netc: 1
name: Gan
params: {k: 1, minimax: false, width: 32}

inputs:
  real: {type: image, shape: [1, 28, 28], mean: 127.5, std: 127.5}
  z: {type: noise, shape: [64]}

modules:
  generator:
    - dense: {units: 2 * $width * 49, bias: false}
    - reshape: [-1, 7, 7]
    - batchnorm: {act: relu}
    - deconv: {filters: $width, kernel: 4, stride: 2, pad: 1, bias: false}
    - batchnorm: {act: relu}
    - deconv: {filters: 1, kernel: 4, stride: 2, pad: 1, act: tanh}
  critic:
    - conv: {filters: $width, kernel: 4, stride: 2, pad: 1, act: {leaky_relu: 0.2}}
    - conv: {filters: 2 * $width, kernel: 4, stride: 2, pad: 1, act: {leaky_relu: 0.2}}
    - flatten
    - dense: 1

layers:
  - generator: {name: fake, from: z, predicts: real}
  - critic: {name: on_real, from: real}
  - critic: {name: on_fake, from: fake}

outputs: [fake]

data:
  source: mnist
  split: {val: 0.02}

train:
  steps:
    - {update: critic, loss: "bce(on_real, 1) + bce(on_fake, 0)", repeat: $k}
    - {update: generator, loss: "-bce(on_fake, 0) if $minimax else bce(on_fake, 1)"}
  optimizer: {type: adam, lr: 0.001, betas: [0.5, 0.999]}
  schedule: cosine
  batch: 64
  epochs: 6
