params: {n: 2}
inputs:
  a: {type: tensor, shape: [4], scale: standard}
  b: {type: tensor, shape: [T, 4], axes: [T, C]}
  y: {type: tensor, shape: [4], scale: standard}
blocks:
  gate:
    inputs: [left, right]
    params: {n: 1}
    layers: [expr: {name: mixed, formula: left * sigmoid(right) * $n}, split: {name: s, parts: 2}]
    outputs: [mixed, s.1]
modules:
  twin: [dense: {units: 4, act: {leaky_relu: 0.1}}]
layers:
  - twin: {name: first, from: a}
  - map: {from: b, axis: T, layers: [twin, reshape: {shape: [2, 2], axes: [L, C]}, flatten]}
  - reduce: {name: second, axis: T, how: max}
  - gate: {name: g, from: {left: first, right: second}, n: $n}
  - dense: {name: code, units: 3, repeat: 2}
  - dense: {name: out, units: 4, tie: code.0.T, predicts: y}
outputs: [out, g.s_1]
entries: {all: {}, decode: {from: code, outputs: [out]}}
data:
  rows: [{p: 1, q: text}]
  bind: {a: [p, q]}
  split: {val: 0.5}
train:
  loss: {fit: "mse(out, y)", small: mean(abs(code)) * $n}
  metrics: [mae]
  best: {min: mae}
  seed: 1
