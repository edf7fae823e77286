# A ResNet-18 that was trained on ImageNet, taught the classes of your own folder:
#   netc train specs/finetune.yaml --data PHOTOS
# The weights are downloaded once from huggingface.co; `--set weights=FILE` takes local ones.
netc: 1
name: FineTuned
params: {weights: "hf://timm/resnet18.a1_in1k"}

inputs:
  image: {like: backbone.image}
  label: {type: class, classes: auto}

modules:
  backbone: {spec: resnet18.yaml, weights: $weights, outputs: [pool]}

layers:
  - backbone: {from: image}
  - dense: {name: head, units: $label.classes, predicts: label}

train:
  optimizer: {type: adamw, lr: 0.01}
  schedule: one_cycle
  batch: 32
  augment: [crop, mirror]
  best: {max: top1}
  stages:
    - {freeze: [backbone], epochs: 2}  # first the new head alone
    - {optimizer: {lr: 0.001}, lr_scale: {backbone: 0.1}, epochs: 3}  # then everything, gently
