# pixelcnn.yaml with LSTMs in place of its convolutions (van den Oord and others, 2016). A row LSTM
# sees a triangle above each pixel. With `--set diagonal=true`, a diagonal BiLSTM sees all that came
# before, and is slower.
netc: 1
extends: pixelcnn.yaml
name: PixelRnn
params: {depth: 2, size: 24, diagonal: false}

blocks:
  recurrent:
    layers:
      - row_lstm: {size: $size, colours: $colours, when: not $diagonal}
      - diagonal_lstm: {size: $size, colours: $colours, when: $diagonal}
      - maskedconv: {name: widen, filters: $input.channels, kernel: 1, colours: $colours, act: relu}
      - add: {from: [input, widen]}

layers:
  - recurrent: {name: body, repeat: $depth}

train:
  optimizer: {lr: 0.01}
  epochs: 2
