# seq2seq.yaml reading its source backwards, so that the first words of both sentences lie close.
netc: 1
extends: seq2seq.yaml
name: Seq2SeqReversed
params: {reversed: true}
