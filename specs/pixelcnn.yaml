# A model of each pixel given those before it (van den Oord and others, 2016), for black-and-white
# digits. It trains on all pixels at once, and draws them one by one.
#   netc train specs/pixelcnn.yaml
#   netc run build/pixelcnn/model.onnx -n 64 --seed 1 -o samples/
#   netc run build/pixelcnn/model.onnx digit.png --keep 0.5 -n 8 -o completed/
netc: 1
name: PixelCnn
params: {width: 32, colours: 1, outputs: 1}

inputs:
  image: {type: image, shape: [1, 28, 28], levels: 2, dither: true}

blocks:
  residual:
    params: {dilation: 1}
    layers:
      - relu
      - maskedconv: {name: conv, filters: $input.channels, kernel: 3, dilation: $dilation,
                     colours: $colours}
      - add: {from: [input, conv]}

defaults:
  maskedconv: {colours: $colours}

layers:
  - maskedconv: {name: first, filters: $width, kernel: 7, mask: A}
  - residual: {name: body, each: {dilation: [1, 2, 4, 1, 3, 6, 2, 1]}}  # gaps let it see far
  - relu
  - maskedconv: {name: mix, filters: $width, kernel: 1, act: relu}
  - maskedconv: {name: logits, filters: $outputs, kernel: 1, predicts: image}

entries:
  sample: {generate: image, order: raster}
  likelihood: {}  # all pixels' logits in one pass, which makes `netc eval` quick

data:
  source: mnist
  split: {val: 0.02}

train:
  optimizer: {type: adam, lr: 0.005}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 100
  batch: 32
  epochs: 3
