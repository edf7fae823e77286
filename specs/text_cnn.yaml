# A sentence classifier (Kim, 2014): windows of 3, 4 and 5 words, and the largest response of each.
#   netc train specs/text_cnn.yaml --data reviews.txt      # `LABEL sentence` lines, or a CSV
# `--set vectors=glove.6B.300d.txt` starts from word vectors; `--set train.freeze=embed` keeps them.
netc: 1
name: TextCnn
params: {classes: 2, size: 300, filters: 100, dropout: 0.75, vectors: null}

inputs:
  text: {type: text, tokens: word, lower: false, vocab: 20000}
  label: {type: class, classes: $classes}

defaults:
  conv: {filters: $filters}

layers:
  - embed: {name: embed, size: $size, std: 0.02, vectors: $vectors, dropout: $dropout}
  - conv: {name: three, from: embed, kernel: 3, pad: 2}
  - globalmaxpool: {name: best3}
  - conv: {name: four, from: embed, kernel: 4, pad: 3}
  - globalmaxpool: {name: best4}
  - conv: {name: five, from: embed, kernel: 5, pad: 4}
  - globalmaxpool: {name: best5}
  - concat: {from: [best3, best4, best5], act: relu, dropout: 0.5}
  - dense: {name: logits, units: $label.classes, predicts: label}

train:
  optimizer: {type: adam, lr: 0.002}
  schedule: {type: one_cycle, rise: 0.1}
  batch: 50
  epochs: 8
  best: {max: top1}
