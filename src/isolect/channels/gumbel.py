"""`gumbelN`: N tokens, sampled by straight-through Gumbel-softmax (arXiv:1611.01144)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.channels.base import Channel, Transmission
from isolect.channels.lookup import number_in
from isolect.channels.settings import ChannelSettings

SHARPNESS = 20.0  # logits per unit of cosine: with less, the noise drowns an untrained speaker


class Gumbel(Channel):
    """A segment's logits are its cosines with the codes, which are learnt by gradient.

    Training samples a code and passes back the gradient of the softmax, at temperature 1.
    Evaluation takes the likeliest code.
    """

    thread_safe = stackable = True

    def __init__(self, dim: int, tokens: int, codebook_size: int) -> None:
        super().__init__(dim)
        self.alphabet, width = (codebook_size,) * tokens, dim // tokens
        self.codes = nn.Parameter(torch.randn(codebook_size, width) / width**0.5)

    def forward(self, latents: Tensor) -> Transmission:
        segments = latents.float().unflatten(-1, (len(self.alphabet), -1))
        directions = SHARPNESS * functional.normalize(self.codes, dim=-1)
        logits = functional.normalize(segments, dim=-1) @ directions.T
        if self.training:
            uniform = torch.rand(logits.shape, generator=self.generator, device=logits.device)
            logits = logits - uniform.log().neg_().log_()
        indices = logits.argmax(dim=-1)
        vectors = self.decode(indices)
        if self.training:
            soft = (logits.softmax(dim=-1) @ self.codebook).flatten(-2)
            vectors = vectors + (soft - soft.detach())
        return Transmission(vectors.to(latents.dtype), indices, segments.new_zeros(()))

    def decode(self, indices: Tensor) -> Tensor:
        return functional.embedding(indices.long(), self.codes).flatten(-2)

    @property
    def codebook(self) -> Tensor:
        return self.codes.detach()


def build(settings: ChannelSettings) -> Channel:
    return Gumbel(settings.latent_dim, int(number_in(settings.channel)), settings.codebook_size)
