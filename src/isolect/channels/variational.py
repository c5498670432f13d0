"""`vae`: a sample in training and the mean otherwise (Eq. 6, with the KL term's sign mended)."""

import torch
from torch import Tensor

from isolect.channels.base import Channel, Transmission
from isolect.channels.settings import ChannelSettings


class Variational(Channel):
    """Takes `dim` means followed by `dim` log-variances."""

    thread_safe = stackable = True

    def __init__(self, dim: int, beta: float = 1.0) -> None:
        super().__init__(dim, input_dim=2 * dim)
        self.beta = beta

    def forward(self, latents: Tensor) -> Transmission:
        mean, log_variance = latents.float().chunk(2, dim=-1)
        deviation = (0.5 * log_variance).exp()
        # KL(N(mean, variance) || N(0, 1)), averaged over latent values
        divergence = 0.5 * (mean * mean + deviation * deviation - log_variance).mean() - 0.5
        if self.training:
            noise = torch.randn(mean.shape, generator=self.generator, device=mean.device)
            mean = torch.addcmul(mean, deviation, noise)
        return Transmission(mean.to(latents.dtype), None, self.beta * divergence)


def build(settings: ChannelSettings) -> Channel:
    return Variational(settings.latent_dim, settings.beta)
