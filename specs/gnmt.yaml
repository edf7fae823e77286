# Google's translation system (Wu and others, 2016), at a size for a small corpus: stacked LSTMs
# with residual links, a bidirectional first encoder layer, and attention from the first decoder
# layer into all those above it.
#   netc train specs/gnmt.yaml --data multi30k     # train.de beside train.en, and so on
# The paper's size is `--set size=1024 --set depth=8`.
netc: 1
name: Gnmt
params: {source: de, target: en, tokens: space, size: 256, depth: 2}

inputs:
  source: {type: text, tokens: $tokens, vocab: 8000, min_count: 2}
  target: {type: text, tokens: $tokens, vocab: 6000, min_count: 2}

blocks:
  attentive:  # a decoder layer that also reads the context
    inputs: [below, context]
    layers:
      - concat: {from: [below, context]}
      - lstm: {name: lstm, size: $below.channels}
      - add: {from: [below, lstm]}

layers:
  - embed: {name: source_words, from: source, size: $size, std: 0.3, dropout: 0.2}
  - lstm: {name: both_ways, size: $size / 2, bidirectional: true}
  - lstm: {name: encoder, size: $size, layers: $depth - 1, residual: true}

  - shift: {from: target}
  - embed: {name: target_words, size: $size, std: 0.3, dropout: 0.2}
  - lstm: {name: bottom, size: $size, state: both_ways}
  - attention: {name: context, memory: encoder, score: additive, size: $size / 4}
  - attentive: {name: decoder, from: [bottom, context], repeat: $depth - 1}
  - concat: {from: [decoder, context]}
  - dense: {name: combine, units: $size, act: tanh, dropout: 0.2}
  - dense: {name: logits, units: $target.vocab, predicts: target}

entries:
  translate: {generate: target, beam: 4, max_length: 80}
  greedy: {generate: target, max_length: 80}

data:
  bind: {source: $source, target: $target}

train:
  optimizer: {type: adam, lr: 0.004}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 64
  epochs: 6
