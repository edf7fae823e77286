"""Shipped networks and their training loops, as someone would write them in PyTorch.

Each `*_epoch` takes rows that are already tensors in memory, and uses fused Adam.
"""

import itertools
import random
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from handwritten_translation import PAD, START, Translator, padded
from torch import Tensor, nn

Rows = list[list[int]]


def _fit(model: nn.Module, batches: Iterable, loss_of: Callable, clip: float | None = None) -> None:
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    for batch in batches:
        loss = loss_of(batch)
        optimizer.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
    loss.item()


def _bucketed(rows: list, size: int, key: Callable) -> list[list]:
    rows, batches = random.sample(rows, len(rows)), []
    for start in range(0, len(rows), 50 * size):
        pool = sorted(rows[start : start + 50 * size], key=key)
        batches += [pool[i : i + size] for i in range(0, len(pool), size)]
    return random.sample(batches, len(batches))


def _shuffled(tensor: Tensor, size: int) -> tuple[Tensor, ...]:
    return tensor[torch.randperm(len(tensor))].split(size)


def attention_epoch(device: str, source: Rows, target: Rows) -> None:
    model = Translator().to(device)

    def loss_of(rows):
        given, wanted = (padded(list(side), device) for side in zip(*rows, strict=True))
        logits = model(given, F.pad(wanted[:, :-1], (1, 0), value=START))
        return F.cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=PAD)

    pairs = list(zip(source, target, strict=True))
    _fit(model, _bucketed(pairs, 64, lambda pair: (len(pair[1]), len(pair[0]))), loss_of, 1)


def text_cnn_epoch(device: str, text: Rows, label: Tensor) -> None:
    """It masks nothing, so a row's result depends on its batch."""
    embed, head = nn.Embedding(20000, 300), nn.Linear(300, int(label.max()) + 1)
    convs = nn.ModuleList(nn.Conv1d(300, 100, width, padding=width - 1) for width in (3, 4, 5))

    def loss_of(rows):
        ids = padded([text[row] for row in rows], device)
        x = F.dropout(embed(ids), 0.75).transpose(1, 2)
        best = torch.cat([conv(x).max(2).values for conv in convs], 1)
        return F.cross_entropy(head(F.dropout(best.relu(), 0.5)), label[rows])

    batches = _bucketed(list(range(len(text))), 50, lambda row: len(text[row]))
    _fit(nn.ModuleList([embed, convs, head]).to(device), batches, loss_of)


def char_rnn_epoch(device: str, text: Rows, size: int = 320) -> None:
    embed, lstm, head = (
        nn.Embedding(100, 64),
        nn.LSTM(64, size, batch_first=True),
        nn.Linear(size, 100),
    )

    def loss_of(ids):
        y, _ = lstm(embed(F.pad(ids[:, :-1], (1, 0), value=START)))
        return F.cross_entropy(head(F.dropout(y, 0.1)).flatten(0, 1), ids.flatten())

    model = nn.ModuleList([embed, lstm, head]).to(device)
    _fit(model, _shuffled(padded(text, device), 16), loss_of, 1)


def _mlp(*sizes: int) -> nn.Sequential:
    layers = [m for a, b in itertools.pairwise(sizes) for m in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def vae_epoch(device: str, image: Tensor) -> None:
    encoder, decoder = _mlp(784, 400, 400, 40), _mlp(20, 400, 400, 784)

    def loss_of(greys):
        x = torch.bernoulli(greys)
        mean, log_variance = encoder(x).chunk(2, 1)
        logits = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        kl = (log_variance.exp() + mean**2 - 1 - log_variance).sum() / 2
        return (F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl) / len(x)

    model = nn.ModuleList([encoder, decoder]).to(device)
    _fit(model, _shuffled(image.flatten(1) / 255, 100), loss_of, 100)


def gan_epoch(device: str, real: Tensor) -> None:
    """As in the paper, each of the two updates draws its own noise."""
    relu, leaky = nn.ReLU(), nn.LeakyReLU(0.2)
    generator = nn.Sequential(
        *(nn.Linear(64, 3136, bias=False), nn.Unflatten(1, (64, 7, 7)), nn.BatchNorm2d(64), relu),
        *(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), nn.BatchNorm2d(32), relu),
        *(nn.ConvTranspose2d(32, 1, 4, 2, 1), nn.Tanh()),
    ).to(device, memory_format=torch.channels_last)
    critic = nn.Sequential(
        *(nn.Conv2d(1, 32, 4, 2, 1), leaky),
        *(nn.Conv2d(32, 64, 4, 2, 1), leaky),
        *(nn.Flatten(), nn.Linear(3136, 1)),
    ).to(device, memory_format=torch.channels_last)
    for_critic, for_generator = (
        torch.optim.Adam(net.parameters(), 1e-3, (0.5, 0.999), fused=True)
        for net in (critic, generator)
    )
    for x in _shuffled(real.movedim(3, 1) / 127.5 - 1, 64):
        with torch.no_grad():
            fake = generator(torch.randn(len(x), 64, device=device))
        critic.requires_grad_(True).zero_grad()
        (F.softplus(-critic(x)) + F.softplus(critic(fake))).mean().backward()
        for_critic.step()
        critic.requires_grad_(False)
        generator.zero_grad()
        loss = F.softplus(-critic(generator(torch.randn(len(x), 64, device=device)))).mean()
        loss.backward()
        for_generator.step()
    loss.item()


class MaskedConv(nn.Conv2d):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, dilation: int, own_pixel: bool
    ) -> None:
        super().__init__(inputs, outputs, kernel, 1, kernel // 2 * dilation, dilation)
        mask = torch.arange(kernel**2) < kernel**2 // 2 + own_pixel
        self.register_buffer("mask", mask.view(kernel, kernel).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight * self.mask, self.bias, 1, self.padding, self.dilation)


class PixelCnn(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.first = MaskedConv(1, width, 7, 1, own_pixel=False)
        convs = (MaskedConv(width, width, 3, gap, True) for gap in (1, 2, 4, 1, 3, 6, 2, 1))
        self.body = nn.ModuleList(nn.ModuleDict({"conv": conv}) for conv in convs)
        self.mix, self.logits = nn.Conv2d(width, width, 1), nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.body:
            x = x + block["conv"](x.relu())
        return self.logits(self.mix(x.relu()).relu_())

    @torch.inference_mode()
    def sample(self, noise: Tensor) -> Tensor:
        """Reruns the network for each pixel. `noise` is uniform, [N, 1, H, W]."""
        x = torch.zeros_like(noise)
        for row in range(x.shape[2]):
            for column in range(x.shape[3]):
                black = torch.sigmoid(-self(x)[:, :, row, column])
                x[:, :, row, column] = noise[:, :, row, column] >= black
        return x


def pixelcnn_epoch(device: str, image: Tensor) -> None:
    model = PixelCnn().to(device, memory_format=torch.channels_last)

    def loss_of(greys):
        x = torch.bernoulli(greys)
        return F.binary_cross_entropy_with_logits(model(x), x, reduction="sum") / len(x)

    _fit(model, _shuffled(image.movedim(3, 1) / 255, 32), loss_of, 100)
