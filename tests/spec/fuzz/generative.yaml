params: {k: 2, other: false}
inputs:
  image: {type: image, shape: [3, 4, 4], levels: 2}
  z: {type: noise, shape: [4], distribution: uniform}
modules:
  maker: [dense: 48, reshape: {shape: [3, 4, 4], act: sigmoid}]
  critic: [flatten, corrupt: 0.1, dense: 1]
layers:
  - maskedconv: {from: image, filters: 6, kernel: 3, mask: A, colours: 3}
  - row_lstm: {size: 3, colours: 3}
  - maskedconv: {name: logits, filters: 3, kernel: 1, colours: 3, predicts: image}
  - dense: {name: code, from: z, units: 4}
  - maker: {name: fake}
  - critic: {name: on_fake}
  - critic: {name: on_real, from: image}
  - flatten: {from: image}
  - rbm: {units: 3, k: $k}
outputs: [fake]
entries:
  draw: {from: code, noise: normal}
  sample: {generate: image, order: raster, temperature: 0.9}
train:
  steps:
    - {update: critic, loss: "bce(on_real, 1) + bce(on_fake, 0)", repeat: $k}
    - {update: [maker, code], loss: "-bce(on_fake, 0) if $other else bce(on_fake, 1)"}
    - {update: [logits, row_lstm1, maskedconv1], loss: "bce(logits, image)"}
    - {update: rbm1, loss: rbm1.divergence}
