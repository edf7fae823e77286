# ResNet-18 (He, Zhang, Ren and Sun, 2015), with torchvision's names: --weights hf://timm/resnet18.a1_in1k
netc: 1
name: ResNet18
params: {classes: 1000}
inputs:
  image: {type: image, shape: [3, 224, 224], resize: 256,
          mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
  label: {type: class, classes: $classes}
blocks:
  project:  # the shortcut, where the shape changes
    params: {width: 64, stride: 1}
    layers:
      - conv: {name: 0, filters: $width, kernel: 1, stride: $stride, bias: false}
      - batchnorm: {name: 1}
  basic:
    params: {width: 64, stride: 1}
    layers:
      - conv: {name: conv1, filters: $width, kernel: 3, pad: 1, stride: $stride, bias: false}
      - batchnorm: {name: bn1, act: relu}
      - conv: {name: conv2, filters: $width, kernel: 3, pad: 1, bias: false}
      - batchnorm: {name: bn2}
      - project: {name: downsample, from: input, width: $width, stride: $stride,
                  when: $stride != 1 or $input.channels != $width}
      - add: {from: [bn2, downsample], act: relu}
layers:
  - conv: {name: conv1, filters: 64, kernel: 7, stride: 2, pad: 3, bias: false}
  - batchnorm: {name: bn1, act: relu}
  - maxpool: {kernel: 3, stride: 2, pad: 1}
  - basic: {name: layer1, width: 64, repeat: 2}
  - basic: {name: layer2, width: 128, each: {stride: [2, 1]}}
  - basic: {name: layer3, width: 256, each: {stride: [2, 1]}}
  - basic: {name: layer4, width: 512, each: {stride: [2, 1]}}
  - globalavgpool: {name: pool}
  - dense: {name: fc, units: $classes, predicts: label}
train:
  optimizer: {type: sgd, lr: 0.05, momentum: 0.9, weight_decay: 1e-4}
  schedule: one_cycle
  augment: [crop, mirror]
