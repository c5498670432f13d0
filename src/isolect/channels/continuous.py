"""`ae`: the latent itself is the message (Eq. 2)."""

from torch import Tensor

from isolect.channels.base import Channel, Transmission
from isolect.channels.settings import ChannelSettings


class Continuous(Channel):
    thread_safe = stackable = True

    def forward(self, latents: Tensor) -> Transmission:
        return Transmission(latents, None, latents.new_zeros(()))


def build(settings: ChannelSettings) -> Channel:
    return Continuous(settings.latent_dim)
