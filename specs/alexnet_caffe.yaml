# Caffe's AlexNet: a 227 input with no padding, and the paper's groups without its towers. LRN runs
# over all channels, with k = 1 and alpha divided by the window, so this is another function.
extends: alexnet.yaml
name: CaffeAlexNet

inputs:
  image: {shape: [3, 227, 227]}

towers: 1
defaults:
  lrn: {k: 1, over: mean}
layers:
  - conv: {name: conv1, pad: 0}
  - conv: {name: conv2, groups: 2, reads: all}
  - conv: {name: conv4, groups: 2, reads: all}
  - conv: {name: conv5, groups: 2, reads: all}

entries: null  # no ten-crop file
