inputs: {image: {type: image, shape: [3, 8, 8]}}
layers:
  - conv: {filters: 4, kernel: (3, 3)}
  - maxpool: {kernel:2}
