inputs: {image: {type: image, shape: [3, 8, 8]}}
layers:
  - maxpool: 4
  - conv: {filters: 4, kernel: 3}
