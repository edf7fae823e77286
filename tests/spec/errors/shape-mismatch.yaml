inputs: {image: {type: image, shape: [3, 8, 8]}}
blocks:
  basic:
    params: {stride: 1}
    layers:
      - conv: {name: conv1, filters: 3, kernel: 3, pad: 1, stride: $stride}
      - batchnorm: {name: bn1}
      - add: {from: [bn1, input]}
layers:
  - basic
  - basic: {stride: 2}
  - dense: 10
