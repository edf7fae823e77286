# A small GPT (Radford and others, 2019) over the characters of one long text.
#   netc train specs/gpt.yaml --data plays.txt
#   netc run build/gpt/model.onnx --text "ROMEO:"
# It writes up to `context` tokens. For subwords: --set tokens=subword --set vocab=2000
netc: 1
name: Gpt
params: {width: 128, heads: 4, depth: 4, context: 128, tokens: char, vocab: 100}

inputs:
  text: {type: text, tokens: $tokens, lower: false, vocab: $vocab, window: $context}

blocks:
  block:
    params: {heads: 4}
    layers:
      - layernorm: {name: norm1}
      - multihead: {name: attention, heads: $heads, causal: true}
      - add: {name: attended, from: [input, attention]}
      - layernorm: {name: norm2}
      - dense: {name: widen, units: 4 * $input.channels, act: gelu}
      - dense: {name: narrow, units: $input.channels}
      - add: {from: [attended, narrow]}

layers:
  - shift
  - embed: {name: tokens, size: $width, std: 0.02}
  - positions: {name: places, length: $context}
  - block: {name: blocks, heads: $heads, repeat: $depth}
  - layernorm: {name: norm}
  - dense: {name: logits, units: $text.vocab, bias: false, tie: tokens, predicts: text}

entries:
  write: {generate: text, temperature: 0.8, top_k: 40}

data:
  split: {val: 0.1}  # the end of the text

train:
  optimizer: {type: adamw, lr: 0.003, betas: [0.9, 0.99], weight_decay: 0.1}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 16
  epochs: 3
