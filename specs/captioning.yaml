# Captions for photographs (Vinyals and others, 2015): a pre-trained CNN's vector starts the decoder.
# The output layer sees that vector again at every word, which helps when photographs are few.
#   netc train specs/captioning.yaml --data captions.csv     # columns image and caption
#   netc run build/captioning/model.onnx photo.jpg
# The images lie in images/ beside the table. All the captions of one image stay in one split.
netc: 1
name: Captioning
params: {weights: "hf://timm/resnet18.a1_in1k", size: 256}

inputs:
  image: {like: backbone.image}
  caption: {type: text, tokens: word, vocab: 5000, min_count: 2}

modules:
  backbone:
    spec: resnet18.yaml
    weights: $weights
    outputs: [pool]
    set: {inputs.image.shape: [3, 128, 128], inputs.image.resize: 128}

layers:
  - backbone: {from: image}
  - layernorm: {dropout: 0.3}
  - dense: {name: picture, units: $size, act: tanh}

  - shift: {from: caption}
  - embed: {name: words, size: $size, std: 0.3, dropout: 0.3}
  - lstm: {name: decoder, size: $size, state: picture}
  - spread: {name: reminder, from: picture, over: decoder}
  - concat: {from: [decoder, reminder]}
  - dense: {name: combine, units: $size, act: relu, dropout: 0.3}
  - dense: {name: logits, units: $caption.vocab, predicts: caption}

entries:
  describe: {generate: caption, beam: 3, max_length: 30}

data:
  bind: {image: "images/{image}"}

train:
  freeze: [backbone]
  optimizer: {type: adam, lr: 0.003}
  schedule: {type: one_cycle, rise: 0.1}
  clip: 1
  batch: 32
  epochs: 5
