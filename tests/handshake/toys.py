"""Small codecs whose right translation is known."""

import numpy as np
import torch
from torch import nn

from isolect.agents.building import build_agent
from isolect.training.settings import settings_at
from isolect.translation.translator import LocalMap

NOISE = np.random.default_rng(0).integers(0, 256, (440, 12, 12), np.uint8)


def untrained(channel, shape=(8, 8), seed=0):
    settings = settings_at("smoke", channel=channel, latent_dim=16, codebook_size=32)
    return build_agent(shape, vars(settings), seed)


def rotation(side, seed, scale=1.0):
    """An exact codec: patches of side x side pixels, turned by a random orthogonal matrix."""
    noise = torch.randn(side**2, side**2, generator=torch.Generator().manual_seed(seed))
    kernels = torch.linalg.qr(noise)[0].reshape(side**2, 1, side, side)
    encoder = nn.Conv2d(1, side**2, side, side, bias=False)
    decoder = nn.ConvTranspose2d(side**2, 1, side, side, bias=False)
    encoder.weight.data, decoder.weight.data = kernels * scale, kernels / scale
    return encoder, decoder


def fit_doubling(pilots):
    return LocalMap(mean=torch.zeros(4), basis=2 * torch.eye(4))
