"""`awgnS`: an analogue channel with a power constraint and white Gaussian noise, at S dB."""

import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import number_in
from isolect.channels.settings import ChannelSettings


class Awgn(Channel):
    """Scales each vector to a mean square of 1. The noise is there in evaluation too."""

    thread_safe = stackable = True

    def __init__(self, dim: int, snr_db: float) -> None:
        super().__init__(dim)
        self.snr_db: float = snr_db

    @property
    def noise_variance(self) -> float:
        return 10 ** (-self.snr_db / 10)

    def forward(self, latents: Tensor) -> Transmission:
        signal = functional.normalize(latents.float(), dim=-1) * self.dim**0.5
        noise = torch.randn(signal.shape, generator=self.generator, device=signal.device)
        received = self.receive(signal, noise * self.noise_variance**0.5)
        return Transmission(received.to(latents.dtype), None, signal.new_zeros(()))

    def receive(self, signal: Tensor, noise: Tensor) -> Tensor:
        return signal + noise


def build(settings: ChannelSettings) -> Channel:
    return Awgn(settings.latent_dim, float(number_in(settings.channel)))
