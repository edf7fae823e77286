inputs: {v: {like: pets.v}, label: {type: class, classes: [dog, cat]}}
modules:
  pets:
    spec:
      inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: [cat, dog]}}
      layers: [dense: {units: 2, predicts: label}]
layers:
  - pets: {predicts: label}
