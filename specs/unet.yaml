# A U-Net (Ronneberger, Fischer and Brox, 2015) with padded convolutions and batch norm. It gives
# each pixel a class. --data takes a folder with images/ and masks/, whose files pair up by name;
# a mask's values are class numbers, or black and white for two classes.
netc: 1
name: UNet
params: {classes: 2, size: 128, width: 16}  # `size` is a multiple of 8

inputs:
  image: {type: image, shape: [3, $size, $size], fit: stretch, mean: 127.5, std: 64}
  mask: {type: class, classes: $classes, shape: [$size, $size]}

blocks:
  two_convs:
    params: {filters: null}
    defaults:
      conv: {filters: $filters, kernel: 3, pad: same, bias: false}
      batchnorm: {act: relu}
    layers: [conv, batchnorm, conv, batchnorm]
  down:
    - maxpool: 2
    - two_convs: {name: convs, filters: 2 * $input.channels}
  up:
    inputs: [below, skip]
    layers:
      - deconv: {name: enlarge, filters: $skip.channels, kernel: 2, stride: 2}
      - concat: {from: [enlarge, skip]}
      - two_convs: {name: convs, filters: $skip.channels}

layers:
  - two_convs: {name: top, filters: $width}
  - down: {name: down1}
  - down: {name: down2}
  - down: {name: bottom}
  - up: {name: up2, from: [bottom, down2]}
  - up: {name: up1, from: [up2, down1]}
  - up: {name: up0, from: [up1, top]}
  - conv: {name: scores, filters: $classes, kernel: 1, predicts: mask}

train:
  loss:
    pixels: cross_entropy(scores, mask)
    overlap: dice(scores, mask)  # keeps a small object from being lost in its background
  optimizer: {type: adamw, lr: 0.003}
  schedule: {type: cosine, warmup: 1}
  epochs: 20
  batch: 8
  augment: [mirror]
  best: {min: loss}
