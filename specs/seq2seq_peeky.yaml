# seq2seq.yaml with a reversed source, whose decoder and output layer see the encoder's last state
# at every step (Cho and others, 2014).
netc: 1
extends: seq2seq.yaml
name: Seq2SeqPeeky
params: {reversed: true, peeky: true}
