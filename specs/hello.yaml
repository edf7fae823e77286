# The smallest recurrent network: after each letter of "hell", the next letter of "hello".
#   netc train specs/hello.yaml && netc run build/hello/model.onnx --text hell
# The first l is followed by l and the second by o, so the network must remember.
netc: 1
name: Hello

inputs:
  letters: {type: text, tokens: char, vocab: 8}
  following: {type: text, tokens: char, vocab: 8, aligned: letters}

layers:
  - one_hot
  - rnn: 8
  - dense: {name: logits, units: $following.vocab, predicts: following}

data:
  rows: [{letters: hell, following: ello}]

train:
  optimizer: {type: adam, lr: 0.05}
  epochs: 100
