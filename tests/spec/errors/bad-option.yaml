inputs: {image: {type: image, shape: [8, 8, 3]}}
layers:
  - conv: {filters: 0, kernel: [3, three], bias: yes}
  - dense: {units: 2, init: hee}
