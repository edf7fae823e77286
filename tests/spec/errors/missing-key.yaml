inputs: {image: {type: image, shape: [3, 8, 8]}}
layers:
  - conv: 8
