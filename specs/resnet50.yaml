# ResNet-50: ResNet-18's stem, head and recipe, around bottleneck blocks. The stride is on the 3x3
# convolution, and the names are torchvision's: --weights hf://timm/resnet50.a1_in1k
extends: resnet18.yaml
name: ResNet50

blocks:
  basic: null
  bottleneck:
    params: {width: 64, stride: 1}
    defaults:
      conv: {bias: false}
    layers:
      - conv: {name: conv1, filters: $width, kernel: 1}
      - batchnorm: {name: bn1, act: relu}
      - conv: {name: conv2, filters: $width, kernel: 3, pad: 1, stride: $stride}
      - batchnorm: {name: bn2, act: relu}
      - conv: {name: conv3, filters: 4 * $width, kernel: 1}
      - batchnorm: {name: bn3}
      - project: {name: downsample, from: input, width: 4 * $width, stride: $stride,
                  when: $stride != 1 or $input.channels != 4 * $width}
      - add: {from: [bn3, downsample], act: relu}

layers:  # each takes the place of the layer of its name; a short `each` repeats its last value
  - bottleneck: {name: layer1, width: 64, repeat: 3}
  - bottleneck: {name: layer2, width: 128, repeat: 4, each: {stride: [2, 1]}}
  - bottleneck: {name: layer3, width: 256, repeat: 6, each: {stride: [2, 1]}}
  - bottleneck: {name: layer4, width: 512, repeat: 3, each: {stride: [2, 1]}}
