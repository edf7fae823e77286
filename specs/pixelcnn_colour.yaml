# pixelcnn.yaml for small colour photographs: 256 levels each of red, green and blue, in that order.
#   netc train specs/pixelcnn_colour.yaml --data PHOTOS
netc: 1
extends: pixelcnn.yaml
name: ColourPixelCnn
params: {width: 48, colours: 3, outputs: 768, size: 32}

inputs:
  image: {shape: [3, $size, $size], mean: 127.5, std: 64, levels: 256, dither: false}

data:
  source: imagenette

train:
  augment: [mirror]
  batch: 16
  clip: 1000
  epochs: 10
