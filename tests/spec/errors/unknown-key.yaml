inputs: {image: {type: image, shape: [3, 8, 8]}}
defaults:
  maxpool: {kernal: 2}
layers:
  - conv: {filters: 4, kernel_size: 3}
  - maxpool
