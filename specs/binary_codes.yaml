# autoencoder.yaml with a code of bits, to search images by (Krizhevsky and Hinton, 2011).
#   netc run build/binary_codes/encode.onnx digit.png --nearest digits/
netc: 1
extends: autoencoder.yaml
name: BinaryCodes
params: {code: 64, bits: true}
