# Translation by an encoder and a decoder (Sutskever, Vinyals and Le, 2014): the encoder's last
# state starts the decoder.
#   netc train specs/seq2seq.yaml --data multi30k     # train.de beside train.en, and so on
#   netc run build/seq2seq/model.onnx --text "ein hund läuft ."
# `--set source=fr` reads other files. For text that is not yet tokenised, `--set tokens=word`.
netc: 1
name: Seq2Seq
params: {source: de, target: en, tokens: space, size: 256, reversed: false, peeky: false}

inputs:
  source: {type: text, tokens: $tokens, vocab: 8000, min_count: 2}
  target: {type: text, tokens: $tokens, vocab: 6000, min_count: 2}

layers:
  - reverse: {from: source, when: $reversed}
  - embed: {name: source_words, size: $size, std: 0.3, dropout: 0.2}
  - lstm: {name: encoder, size: $size}

  - shift: {from: target}  # <sos> first: teacher forcing
  - embed: {name: target_words, size: $size, std: 0.3, dropout: 0.2}
  - spread: {name: summary, from: encoder.h, over: target_words, when: $peeky}
  - concat: {from: [target_words, summary], when: $peeky}
  - lstm: {name: decoder, size: $size, state: encoder, dropout: 0.2}
  - concat: {from: [decoder, summary], when: $peeky}
  - dense: {name: logits, units: $target.vocab, predicts: target}

entries:
  translate: {generate: target, max_length: 80}

data:
  bind: {source: $source, target: $target}

train:
  optimizer: {type: adam, lr: 0.005}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 64
  epochs: 6
