"""The baseline: the same agent as one would first write it.

Float32, torch's stock layers and Adam, and for each token a distance matrix and one-hot products.
"""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.narrow = nn.Conv2d(width, 32, 3, padding=1, bias=False)
        self.widen = nn.Conv2d(32, width, 1, bias=False)

    def forward(self, x):
        x = x.relu()
        return x + self.widen(self.narrow(x).relu())


def speaker(colours, width, latent_dim):
    return nn.Sequential(
        *(nn.Conv2d(colours, width // 2, 4, 2, 1), nn.ReLU()),
        *(nn.Conv2d(width // 2, width, 4, 2, 1), nn.ReLU()),
        nn.Conv2d(width, width, 3, padding=1),
        *(Residual(width), Residual(width), nn.ReLU()),
        nn.Conv2d(width, latent_dim, 1),
    )


def listener(latent_dim, width, colours):
    return nn.Sequential(
        nn.Conv2d(latent_dim, width, 3, padding=1),
        *(Residual(width), Residual(width), nn.ReLU()),
        *(nn.ConvTranspose2d(width, width // 2, 4, 2, 1), nn.ReLU()),
        nn.ConvTranspose2d(width // 2, colours, 4, 2, 1),
    )


class Quantizer:
    """Updates after each token under the `reference` recipe, and after all under `robust`."""

    def __init__(self, settings, tokens, device):
        self.settings, self.tokens = settings, tokens
        shape = settings.codebook_size, settings.latent_dim // tokens
        self.codebook, self.sums = torch.randn(2, *shape, device=device)
        self.counts = torch.zeros(settings.codebook_size, device=device)

    def __call__(self, latents):
        rows = latents.permute(0, 2, 3, 1).reshape(-1, self.settings.latent_dim)
        chosen, counts, sums = [], 0, 0
        for token, segments in enumerate(rows.detach().chunk(self.tokens, dim=1), start=1):
            norms = segments.square().sum(1, keepdim=True) + self.codebook.square().sum(1)
            distances = norms - 2 * segments @ self.codebook.T
            one_hot = torch.zeros_like(distances).scatter_(1, distances.argmin(1, keepdim=True), 1)
            chosen.append(one_hot @ self.codebook)
            counts, sums = counts + one_hot.sum(0), sums + one_hot.T @ segments
            if self.settings.recipe == "reference" or token == self.tokens:
                self.update(counts, sums)
                counts = sums = 0
        codes = torch.cat(chosen, dim=1)
        loss = self.settings.commitment * functional.mse_loss(rows, codes)
        passed = rows + (codes - rows).detach()
        count, _, height, width = latents.shape
        return passed.view(count, height, width, -1).permute(0, 3, 1, 2).contiguous(), loss

    def update(self, counts, sums):
        decay = self.settings.decay
        counts = decay * self.counts + (1 - decay) * counts
        self.counts = (counts + 1e-5) / (counts.sum() + 1e-5 * len(counts)) * counts.sum()
        self.sums = decay * self.sums + (1 - decay) * sums
        self.codebook = self.sums / self.counts[:, None]


class TunedQuantizer(Quantizer):
    """All tokens in one search that the compiler can fuse, and no one-hot products."""

    def __call__(self, latents):
        rows = latents.permute(0, 2, 3, 1).float()
        segments = rows.detach().reshape(-1, self.codebook.shape[1])
        if segments.shape[1] <= 8:
            distances = sum(
                (x[:, None] - c).square() for x, c in zip(segments.T, self.codebook.T, strict=True)
            )
        else:
            distances = self.codebook.square().sum(1) - 2 * segments @ self.codebook.T
        nearest = distances.argmin(1)
        codes = self.codebook[nearest].view(rows.shape)
        counts = torch.zeros_like(self.counts).index_add(
            0, nearest, torch.ones_like(segments[:, 0])
        )
        self.update(counts, torch.zeros_like(self.sums).index_add(0, nearest, segments))
        loss = self.settings.commitment * functional.mse_loss(rows, codes)
        return (rows + (codes - rows).detach()).permute(0, 3, 1, 2), loss


def training_step(images, settings, tokens, device="cpu", tuned=False):
    """A function that trains one new agent for one more step on uint8 (n, H, W, C) images.

    `tuned` is the best that torch offers: channels-last, bfloat16, fused Adam and torch.compile.
    """
    data = torch.from_numpy(images).to(device).permute(0, 3, 1, 2).contiguous() / 255 - 0.5
    variance, colours = data.var(), data.shape[1]
    encode = speaker(colours, settings.width, settings.latent_dim).to(device)
    decode = listener(settings.latent_dim, settings.width, colours).to(device)
    quantizer = TunedQuantizer if tuned else Quantizer
    channel = quantizer(settings, tokens, device) if tokens else lambda latents: (latents, 0)
    if tuned:
        data, encode, decode = (
            x.to(memory_format=torch.channels_last) for x in (data, encode, decode)
        )
    weights = [*encode.parameters(), *decode.parameters()]
    optimizer = torch.optim.Adam(weights, settings.peak_rate, fused=tuned or None)

    def loss_on(batch):
        with torch.autocast(data.device.type, torch.bfloat16, enabled=tuned):
            vectors, channel_loss = channel(encode(batch))
            return functional.mse_loss(decode(vectors).float(), batch) / variance + channel_loss

    loss_on = torch.compile(loss_on, dynamic=False) if tuned else loss_on

    def step():
        loss = loss_on(data[torch.randint(len(data), (settings.batch_size,), device=device)])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step
