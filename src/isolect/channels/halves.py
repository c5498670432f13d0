"""Channels that treat the two halves of the latent vector differently (Fig. 15, Eq. 7)."""

import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import build_channel, halves
from isolect.channels.settings import ChannelSettings


class Hybrid(Channel):
    """The first half travels as continuous values, the second as codes."""

    thread_safe = stackable = True

    def __init__(self, continuous: Channel, discrete: Channel) -> None:
        super().__init__(continuous.dim + discrete.dim, continuous.input_dim + discrete.input_dim)
        self.continuous, self.discrete = continuous, discrete
        self.alphabet, self.continuous_values = discrete.alphabet, continuous.dim

    def forward(self, latents: Tensor) -> Transmission:
        inputs = latents.split([self.continuous.input_dim, self.discrete.input_dim], dim=-1)
        first, second = self.continuous(inputs[0]), self.discrete(inputs[1])
        vectors = torch.cat([first.vectors, second.vectors], dim=-1)
        return Transmission(vectors, second.indices, first.loss + second.loss)

    def decode(self, indices: Tensor) -> Tensor:
        """With zeros where the continuous values go."""
        return functional.pad(self.discrete.decode(indices), (self.continuous.dim, 0))

    @property
    def codebook(self) -> Tensor | None:
        return getattr(self.discrete, "codebook", None)

    def statistics(self) -> dict[str, Tensor]:
        return self.discrete.statistics()

    def part(self, name: str) -> slice | None:
        middle = self.continuous.dim
        return {"continuous": slice(0, middle), "discrete": slice(middle, self.dim)}.get(name)


class Masked(Channel):
    """The first half travels through `kept`; the listener gets zeros for the second."""

    thread_safe = stackable = True

    def __init__(self, kept: Channel) -> None:
        super().__init__(2 * kept.dim, kept.input_dim)
        self.kept = kept
        self.alphabet, self.continuous_values = kept.alphabet, kept.vector_rate.values

    def forward(self, latents: Tensor) -> Transmission:
        vectors, indices, loss = self.kept(latents)
        return Transmission(functional.pad(vectors, (0, self.kept.dim)), indices, loss)

    def decode(self, indices: Tensor) -> Tensor:
        return functional.pad(self.kept.decode(indices), (0, self.kept.dim))

    @property
    def codebook(self) -> Tensor | None:
        return getattr(self.kept, "codebook", None)

    def statistics(self) -> dict[str, Tensor]:
        return self.kept.statistics()


def build_hybrid(settings: ChannelSettings) -> Channel:
    return Hybrid(*map(build_channel, halves(settings)))


def build_masked(settings: ChannelSettings) -> Channel:
    return Masked(*map(build_channel, halves(settings)))
