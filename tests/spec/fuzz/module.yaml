imports: vectors.yaml
inputs:
  photo: {like: net.image}
  words: {type: text, vocab: 8}
  kind: {type: class, classes: 3}
modules:
  net: {spec: blocks.yaml, set: {mode: tanh}, weights: net.pt, outputs: [scores, probs]}
layers:
  - net: {name: seen, from: photo}
  - counts: {from: words}
  - dense: {name: read, units: 2, new: true}
  - gate: {from: [seen.scores, read]}
  - dense: {units: 3, predicts: kind}
data: {source: rows.csv, bind: {photo: "{file}.png"}}
