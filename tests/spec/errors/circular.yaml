inputs: {v: {type: tensor, shape: [4]}}
blocks:
  ping: [pong]
  pong: [ping]
layers:
  - ping
