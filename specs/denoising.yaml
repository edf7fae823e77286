# autoencoder.yaml, trained to rebuild each digit from a copy that has lost some of its pixels
# (Vincent and others, 2008).
netc: 1
extends: autoencoder.yaml
name: Denoising
params: {noise: 0.3}
