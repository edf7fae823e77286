inputs: {text: {type: text, vocab: 9}}
layers:
  - shift
  - embed: 4
  - gru: {name: reader, size: 4, bidirectional: true}
  - dense: {name: logits, units: 9, predicts: text}
