netc: 1
name: Translator
inputs:
  source: {type: text, tokens: subword, vocab: 300}
  target: {type: text, vocab: auto}
layers:
  - embed: {from: source, size: 4}
  - gru: {name: encoder, size: 4, bidirectional: true}
  - shift: {from: target}
  - embed: 4
  - lstm: {name: decoder, size: 8, state: encoder}
  - attention: {memory: encoder}
  - add: {from: [decoder, attention1]}
  - dense: {name: logits, units: $target.vocab, predicts: target}
entries:
  translate: {generate: target, beam: 2, max_length: 8}
data:
  rows:
    - {source: 빨간 고양이, target: a red cat}
    - {source: 파란 개, target: the blue dog}
train:
  optimizer: {type: adam, lr: 0.05}
  epochs: 40
