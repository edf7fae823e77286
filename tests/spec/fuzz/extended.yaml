extends: blocks.yaml
params: {n: 3, width: 4, mode: tanh}
inputs: {label: {classes: 3}}
blocks: {unit: {layers: [batchnorm: {name: norm, eps: 0.1}]}}
layers:
  - unit: {name: stage, each: null, repeat: 2}
  - maxpool: {after: stage, kernel: 2}
  - relu: {before: conv1, when: $n > 3}
train: {optimizer: adam, stages: null}
