# A variational autoencoder (Kingma and Welling, 2014) for black-and-white digits.
#   netc train specs/vae.yaml
#   netc run build/vae/model.onnx -n 64 --seed 1 -o samples/
#   netc eval build/vae/bound.onnx --data mnist      # the negative ELBO, in nats
netc: 1
name: Vae
params: {latent: 20, width: 400}

inputs:
  image: {type: image, shape: [1, 28, 28], levels: 2, dither: true}
  epsilon: {type: noise, shape: [$latent]}

modules:
  encoder:
    layers:
      - flatten
      - dense: {units: $width, act: silu}
      - dense: {name: hidden, units: $width, act: silu}
      - dense: {name: mean, units: $latent}
      - dense: {name: log_variance, from: hidden, units: $latent}
    outputs: [mean, log_variance]
  decoder:
    - dense: {units: $width, act: silu}
    - dense: {units: $width, act: silu}
    - dense: 784
    - reshape: [1, 28, 28]

layers:
  - encoder: {name: q, from: image}
  - expr: {name: latent, formula: q.mean + exp(q.log_variance / 2) * epsilon}
  - decoder: {name: logits}
  - sigmoid: {name: picture, predicts: image}
  - expr: {name: rebuilding, formula: sum(softplus(logits) - image * logits)}
  - expr: {name: kl, formula: sum(exp(q.log_variance) + q.mean ** 2 - 1 - q.log_variance) / 2}
  - add: {name: negative_elbo, from: [rebuilding, kl]}

outputs: [picture]

entries:
  sample: {from: latent, noise: normal}
  encode: {outputs: [q.mean]}
  reconstruct:  # from the mean, with no noise
    layers:
      - encoder: {from: image}
      - decoder
      - sigmoid: {name: picture, predicts: image}
  bound: {outputs: [negative_elbo]}

data:
  source: mnist
  split: {val: 0.02}

train:
  loss: {rebuilding: rebuilding, kl: kl}
  optimizer: {type: adam, lr: 0.003}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 100
  batch: 100
  epochs: 12
