"""`fsqN`: N scalars of 8 levels each (finite scalar quantisation, arXiv:2309.15505)."""

import torch
from torch import Tensor
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import number_in
from isolect.channels.settings import ChannelSettings
from isolect.errors import IsolectError

LEVELS = 8
_MIDDLE = (LEVELS - 1) / 2


class FiniteScalar(Channel):
    """Each scalar sums a run of the latent's values, and fills the same run of the vector.

    The linear layers on either side make that as general as a learnt projection.
    """

    thread_safe = stackable = True

    def __init__(self, dim: int, scalars: int) -> None:
        if scalars > dim:
            raise IsolectError(f"fsq{scalars} needs a latent_dim of {scalars} or more, not {dim}.")
        super().__init__(dim)
        self.alphabet, self.run = (LEVELS,) * scalars, dim // scalars

    def forward(self, latents: Tensor) -> Transmission:
        runs = latents.float()[..., : len(self.alphabet) * self.run].unflatten(-1, (-1, self.run))
        levels = _MIDDLE * (torch.tanh(runs.sum(dim=-1) / self.run**0.5) + 1)
        nearest = levels.detach().round()
        vectors = self.decode(nearest + (levels - levels.detach())).to(latents.dtype)
        return Transmission(vectors, nearest.nan_to_num().long(), levels.new_zeros(()))

    def decode(self, indices: Tensor) -> Tensor:
        runs = (indices / _MIDDLE - 1)[..., None].expand(*indices.shape, self.run).flatten(-2)
        return functional.pad(runs, (0, self.dim - runs.shape[-1]))


def build(settings: ChannelSettings) -> Channel:
    return FiniteScalar(settings.latent_dim, int(number_in(settings.channel)))
