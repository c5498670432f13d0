"""What every channel is: a module from a speaker's latents to the vectors that a listener gets."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Transmission(NamedTuple):
    vectors: Tensor  # (..., dim), what the listener receives
    indices: Tensor | None  # (..., tokens), if the codebook and these alone give the vectors
    loss: Tensor  # scalar, added to the reconstruction loss


class Channel(nn.Module):
    """Maps latents (..., input_dim) to a `Transmission` of vectors (..., dim)."""

    # Random draws come from this; None is torch's global generator. Training seeds either one.
    generator: torch.Generator | None = None
    # True promises that `forward` draws from `generator` alone, so agents may train in threads.
    thread_safe = False
    # True promises that `forward` and `statistics` work under torch.vmap, with all state in
    # parameters and buffers, and all draws like torch.randn(shape, generator=self.generator).
    stackable = False
    # False asks for torch's own operations, where a channel has faster ones for the CPU.
    use_kernels = True

    def __init_subclass__(cls) -> None:
        """A subclass has code of its own, so it is stacked only on its own promise."""
        super().__init_subclass__()
        cls.stackable = vars(cls).get("stackable", False)

    def __init__(self, dim: int, input_dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.input_dim = dim if input_dim is None else input_dim

    def forward(self, latents: Tensor) -> Transmission:
        raise NotImplementedError(f"{type(self).__name__} must define forward(latents).")

    def statistics(self) -> dict[str, Tensor]:
        """Measures of the latest training batch, for the trace."""
        return {}

    def part(self, name: str) -> slice | None:
        """Where a hybrid keeps its "discrete" or "continuous" values; None for other channels."""
        return None
