# Translation with attention (Luong, Pham and Manning, 2015): at each step the decoder takes a
# weighted mean of the encoder's outputs.
#   netc train specs/attention.yaml --data multi30k     # train.de beside train.en, and so on
#   netc run build/attention/model.onnx --text "ein hund läuft ."
# `--set score=additive` gives Bahdanau's scores. For text that is not tokenised, `--set tokens=word`.
netc: 1
name: Attention
params: {source: de, target: en, tokens: space, size: 256, score: dot}

inputs:
  source: {type: text, tokens: $tokens, vocab: 8000, min_count: 2}
  target: {type: text, tokens: $tokens, vocab: 6000, min_count: 2}

layers:
  - embed: {name: source_words, from: source, size: $size, std: 0.3, dropout: 0.2}
  - lstm: {name: encoder, size: $size / 2, bidirectional: true}

  - shift: {from: target}  # <sos> first: teacher forcing
  - embed: {name: target_words, size: $size, std: 0.3, dropout: 0.2}
  - lstm: {name: decoder, size: $size, state: encoder}  # the two directions' states, joined
  - attention: {name: context, memory: encoder, score: $score}
  - concat: {from: [decoder, context]}
  - dense: {name: combine, units: $size, act: tanh, dropout: 0.2}
  - dense: {name: logits, units: $target.vocab, predicts: target}

entries:
  translate: {generate: target, beam: 4, max_length: 80}
  greedy: {generate: target, max_length: 80}
  align: {outputs: [context.weights]}

data:
  bind: {source: $source, target: $target}

train:
  optimizer: {type: adam, lr: 0.005}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 64
  epochs: 6
