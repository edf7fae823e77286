inputs: {image: {type: image, shape: [3, 8, 8]}}
layers:
  - conv: {filters: 4, kernel: 3, expect: [4, 8, 8]}
  - maxpool: {kernel: 2, expect: [4, 4, 4]}
