params: {n: 4, peek: true, file: null}
inputs:
  source: {type: text, tokens: space, vocab: 9, truncate: 5}
  target: {type: text, tokens: char, vocab: 9}
  tags: {type: text, vocab: 6, aligned: source}
  frames: {type: tensor, shape: [T, 4], ragged: true}
blocks:
  attentive:
    inputs: [below, memory]
    params: {causal: true}
    layers:
      - multihead: {from: below, heads: 2, causal: $causal, when: $causal}
      - attention: {memory: memory, score: additive, size: 3}
modules:
  reader: [conv: {filters: 4, kernel: 3, pad: same}, gru: {size: 2, bidirectional: true}]
defaults: {embed: {size: $n, vectors: $file}}
layers:
  - reverse: {from: source}
  - embed: {name: words}
  - reader: {name: read}
  - dense: {units: $tags.vocab, predicts: tags}
  - reader: {from: frames}
  - last
  - shift: {from: target}
  - embed: {tie: words}
  - positions: 20
  - lstm: {name: decoder, size: $n, layers: 2, state: last1, dropout: 0.1}
  - spread: {from: last1, over: target}
  - expr: decoder + x if $peek else decoder + 2 * x
  - attentive: {from: [expr1, read], repeat: 2}
  - dense: {name: logits, units: $target.vocab, predicts: target}
entries:
  write: {generate: target, beam: 2, length_penalty: 0.5, max_length: 9}
  draw: {generate: target, from: logits, temperature: 0.5, top_k: 3}
  state: {outputs: [decoder.h, dense1]}
  again: {layers: [reader: {from: frames}, reduce: T]}
train: {epochs: 1}
