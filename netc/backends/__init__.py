"""From a checked network to PyTorch source, and to ONNX."""
