"""Users' own torch modules, seen through the channels-last layout that agents use."""

import torch
from torch import Tensor, nn

from isolect.agents.samples import Shape, grid_shape


class EncoderAdapter(nn.Module):
    def __init__(self, encoder: nn.Module, sample_shape: Shape) -> None:
        super().__init__()
        self.encoder, self.takes_rows = encoder, len(sample_shape) == 1

    def _encode(self, unit: Tensor) -> Tensor:
        inputs = unit.flatten(1) if self.takes_rows else unit.permute(0, 3, 1, 2)
        latents = self.encoder(inputs.clone(memory_format=torch.contiguous_format))
        if not isinstance(latents, Tensor) or latents.ndim not in (2, 4):
            raise RuntimeError("the encoder must return one tensor, (n, M, h, w) or (n, M)")
        return latents

    def is_flat(self, unit: Tensor) -> bool:
        return self._encode(unit).ndim == 2

    def forward(self, unit: Tensor) -> Tensor:
        latents = self._encode(unit)
        return latents[:, None, None] if latents.ndim == 2 else latents.permute(0, 2, 3, 1)


class DecoderAdapter(nn.Module):
    def __init__(self, decoder: nn.Module, sample_shape: Shape, takes_rows: bool) -> None:
        super().__init__()
        self.decoder, self.takes_rows = decoder, takes_rows
        self.grid = grid_shape(sample_shape)

    def forward(self, vectors: Tensor) -> Tensor:
        inputs = vectors.flatten(1) if self.takes_rows else vectors.permute(0, 3, 1, 2)
        # A copy, since a module may start with an in-place operation.
        samples = self.decoder(inputs.clone(memory_format=torch.contiguous_format))
        height, width, channels = self.grid
        if samples.ndim == 4 and samples.shape[1:] != (channels, height, width):
            raise RuntimeError(f"the decoder returns shape {tuple(samples.shape[1:])}")
        return samples.reshape(len(vectors), channels, height, width).permute(0, 2, 3, 1)
