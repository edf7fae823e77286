params: {n: 2}
inputs: {v: {type: tensor, shape: [2]}, id: {type: class, classes: $n}, y: {type: class, classes: 2}}
modules: {inline: {spec: {inputs: {u: {type: tensor, shape: [2]}}, layers: [dense: 2]}}}
blocks: {lookup: {params: {size: 2}, layers: [identity: {when: $size > 2}, embed: $size]}}
layers:
  - lookup: {name: vector, from: id}
  - inline: {from: v}
  - expr: x + vector
  - dense: {units: 1, predicts: y}
