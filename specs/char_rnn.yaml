# A character-level language model, for one long text.
#   netc train specs/char_rnn.yaml --data plays.txt
#   netc run build/char_rnn/model.onnx --text "ROMEO:" --temperature 0.7
# `--set cell=gru` or `--set cell=rnn` gives the other recurrent layers.
netc: 1
name: CharRnn
params: {cell: lstm, size: 320, layers: 1, vocab: 100}

inputs:
  text: {type: text, tokens: char, lower: false, vocab: $vocab, window: 200}

layers:
  - shift
  - embed: 64
  - lstm: {size: $size, layers: $layers, dropout: 0.1, when: $cell == "lstm"}
  - gru: {size: $size, layers: $layers, dropout: 0.1, when: $cell == "gru"}
  - rnn: {size: $size, layers: $layers, dropout: 0.1, when: $cell == "rnn"}
  - dense: {name: logits, units: $text.vocab, predicts: text}

entries:
  write: {generate: text, temperature: 0.8, max_length: 500}

data:
  split: {val: 0.1}  # the end of the text

train:
  optimizer: {type: adamw, lr: 0.01, weight_decay: 0.1}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 16
  epochs: 8
