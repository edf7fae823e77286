inputs: {image: {type: image, shape: [1, 8, 8], levels: 2}}
layers:
  - maskedconv: {name: first, filters: 4, kernel: 3}
  - maskedconv: {name: logits, filters: 1, kernel: 1, predicts: image}
