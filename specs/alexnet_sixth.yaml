# The paper's fine-tuned AlexNet: a sixth convolution above the last pool. Start it from a trained one:
#   netc train specs/alexnet_sixth.yaml --weights build/alexnet --data PHOTOS
# The paper does not give the new layer's size; this one keeps the shape that fc6 was trained on.
extends: alexnet.yaml

layers:
  - conv: {name: conv6, after: maxpool3, filters: 256, kernel: 3, pad: 1, new: true}
  - dense: {name: fc8, new: true}  # so the data may have other classes

train:
  stages:
    - {freeze: [conv1, conv2, conv3, conv4, conv5], epochs: 1}  # the new layers settle first
    - {optimizer: {lr: 0.003}, epochs: 4}
