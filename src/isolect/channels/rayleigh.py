"""`rayleighS`: `awgnS` with a fade for each vector, which the receiver knows and equalises."""

import torch
from torch import Tensor

from isolect.channels.awgn import Awgn
from isolect.channels.base import Channel
from isolect.channels.lookup import number_in
from isolect.channels.settings import ChannelSettings


class Rayleigh(Awgn):
    """y = h x + n with h ~ CN(0, 1), then the MMSE estimate h* y / (|h|² + σ²).

    Turning n by the phase of h leaves its distribution alone, so only |h| is needed.
    """

    thread_safe = stackable = True

    def receive(self, signal: Tensor, noise: Tensor) -> Tensor:
        parts = torch.randn((*signal.shape[:-1], 2), generator=self.generator, device=signal.device)
        power = parts.square().mean(dim=-1, keepdim=True)  # |h|²
        return (power * signal + power.sqrt() * noise) / (power + self.noise_variance)


def build(settings: ChannelSettings) -> Channel:
    return Rayleigh(settings.latent_dim, float(number_in(settings.channel)))
