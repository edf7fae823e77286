# AlexNet's last hidden layer, to find pictures that it sees as alike. With trained weights:
#   netc build specs/alexnet_features.yaml --weights build/alexnet
#   netc run build/alexnet_features/features.onnx photo.jpg --nearest photos/
netc: 1
extends: alexnet.yaml

entries:
  features: {outputs: [fc7]}
