netc: 1
name: Painter
inputs:
  real: {type: image, shape: [1, 2, 2]}
  z: {type: noise, shape: [2]}
modules:
  generator: [{dense: 4}, {reshape: [1, 2, 2]}, sigmoid]
  critic: [flatten, {dense: 1}]
layers:
  - generator: {name: fake, from: z, predicts: real}
  - critic: {name: on_real, from: real}
  - critic: {name: on_fake, from: fake}
outputs: [fake]
data:
  rows: [{real: [[255, 0], [0, 255]]}, {real: [[200, 0], [0, 200]]}]
train:
  steps:
    - {update: critic, loss: "bce(on_real, 1) + bce(on_fake, 0)"}
    - {update: generator, loss: "bce(on_fake, 1)"}
  optimizer: {type: adam, lr: 0.05}
  epochs: 40
