inputs: {image: {type: image, shape: [1, 8, 8], mean: 127.5, std: 127.5}}
layers:
  - conv: {name: logits, filters: 1, kernel: 1}
train: {loss: "bce(logits, image)"}
