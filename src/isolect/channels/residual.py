"""`rvqN`: N stages, each of which quantises what the earlier ones left (arXiv:2107.03312)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from isolect.channels import quantizer
from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import number_in
from isolect.channels.settings import ChannelSettings


class Residual(Channel):
    """Every stage has a codebook of its own. The loss is the mean of the stages'."""

    thread_safe = stackable = True

    def __init__(self, stages: list[Channel]) -> None:
        super().__init__(stages[0].dim)
        self.stages = nn.ModuleList(stages)
        self.alphabet = tuple(size for stage in stages for size in stage.alphabet)

    def forward(self, latents: Tensor) -> Transmission:
        exact = latents.float()
        total, indices, losses = torch.zeros_like(exact), [], []
        for stage in self.stages:
            codes, index, loss = stage(exact - total)
            total = total + codes.detach()
            indices.append(index)
            losses.append(loss)
        vectors = (total + (exact - exact.detach())).to(latents.dtype)
        return Transmission(vectors, torch.cat(indices, dim=-1), torch.stack(losses).mean())

    def decode(self, indices: Tensor) -> Tensor:
        pairs = zip(self.codebook, indices.long().unbind(-1), strict=True)
        first, *later = (codes[index] for codes, index in pairs)
        return sum(later, first)

    @property
    def codebook(self) -> Tensor:
        """(stages, codebook_size, dim)."""
        return torch.stack([stage.get_buffer("codebook") for stage in self.stages])


def build(settings: ChannelSettings) -> Channel:
    stages = range(int(number_in(settings.channel)))
    return Residual([quantizer.build(replace(settings, channel="vq1")) for _ in stages])
