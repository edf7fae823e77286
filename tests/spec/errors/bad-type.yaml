inputs: {review: {type: text, vocab: 100}}
layers:
  - dense: 2
