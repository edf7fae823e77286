"""attention.yaml as someone would write it in PyTorch, with its decoders."""

import torch
from peer_inputs import END, LONGEST, PAD, START
from torch import Tensor, nn
from torch.nn.utils import rnn


class Translator(nn.Module):
    def __init__(self, sources: int = 8000, targets: int = 6000, size: int = 256) -> None:
        super().__init__()
        self.source_words = nn.Embedding(sources, size)
        self.encoder = nn.LSTM(size, size // 2, batch_first=True, bidirectional=True)
        self.target_words = nn.Embedding(targets, size)
        self.decoder = nn.LSTM(size, size, batch_first=True)
        self.combine, self.logits = nn.Linear(2 * size, size), nn.Linear(size, targets)
        self.dropout = nn.Dropout(0.2)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, padding = self.dropout(self.source_words(source)), source == PAD
        exporting = torch.jit.is_tracing()  # ONNX's LSTM takes lengths in any order
        if exporting or padding.any():
            lengths = (~padding).sum(1).cpu()
            memory, states = self.encoder(rnn.pack_padded_sequence(x, lengths, True, exporting))
            memory = rnn.pad_packed_sequence(memory, True)[0]
        else:
            memory, states = self.encoder(x)
        h, c = (torch.cat([state[0], state[1]], 1) for state in states)
        return memory, torch.where(padding, -torch.inf, 0.0).to(memory.dtype)[:, None], h, c

    def scores(self, y: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        context = torch.baddbmm(mask, y, memory.transpose(1, 2)).softmax(2) @ memory
        return self.logits(self.dropout(self.combine(torch.cat([y, context], 2)).tanh()))

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        memory, mask, h, c = self.encode(source)
        y, _ = self.decoder(self.dropout(self.target_words(previous)), (h[None], c[None]))
        return self.scores(y, memory, mask)

    def step(self, token: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """The cell alone: for one step it is much quicker than nn.LSTM."""
        return torch.lstm_cell(self.target_words(token), (h, c), *self.decoder.all_weights[0])

    def advance(
        self, token: Tensor, memory: Tensor, mask: Tensor, h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The likeliest next token, and the new state."""
        h, c = self.step(token, h, c)
        return self.scores(h[:, None], memory, mask)[:, 0].argmax(1), h, c

    @torch.inference_mode()
    def greedy(self, source: Tensor) -> Tensor:
        memory, mask, h, c = self.encode(source)
        token, tokens = source.new_full((len(source),), START), []
        ended = torch.zeros_like(token, dtype=torch.bool)
        while len(tokens) < LONGEST and not ended.all():
            token, h, c = self.advance(token, memory, mask, h, c)
            token = token.masked_fill(ended, PAD)
            ended |= token == END
            tokens.append(token)
        return torch.stack(tokens, 1)

    @torch.inference_mode()
    def beam(self, source: Tensor, width: int = 4) -> Tensor:
        """With the length penalty (5 + length) / 6."""
        count, (memory, mask, h, c) = len(source), self.encode(source)
        h, c = h.repeat_interleave(width, 0), c.repeat_interleave(width, 0)
        tokens = source.new_full((count * width, 1), START)
        totals = (
            h.new_full((count, width), -1e30).index_fill_(1, source.new_zeros(1), 0).view(-1, 1)
        )
        lengths, ended = torch.zeros_like(totals), torch.zeros_like(totals, dtype=torch.bool)
        offsets = torch.arange(count, device=source.device)[:, None] * width * width
        stay = h.new_tensor([0.0] + [-1e30] * (width - 1))
        while tokens.shape[1] <= LONGEST and not ended.all():
            h, c = self.step(tokens[:, -1], h, c)
            logits = self.scores(h.view(count, width, -1), memory, mask).flatten(0, 1)
            gains, choices = logits.log_softmax(1).topk(width)
            totals, lengths = totals + torch.where(ended, stay, gains), lengths + ~ended
            ranks = (totals / ((5 + lengths) / 6)).view(count, -1)
            places = (ranks.topk(width).indices + offsets).flatten()
            parents, token = places // width, choices.masked_fill_(ended, PAD).view(-1, 1)[places]
            h, c, lengths, totals = (
                h[parents],
                c[parents],
                lengths[parents],
                totals.view(-1, 1)[places],
            )
            tokens, ended = torch.cat([tokens[parents], token], 1), ended[parents] | (token == END)
        return tokens[::width, 1:]


class Encoder(Translator):
    forward = Translator.encode


class Step(Translator):
    forward = Translator.advance
