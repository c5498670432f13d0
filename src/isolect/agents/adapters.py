"""Torch modules, which take channels first, seen through the channels-last layout of agents."""

from typing import Any

import torch
from torch import Tensor, nn

from isolect.accelerators import fusing
from isolect.accelerators.cpu.tiled import HAS_BFLOAT16, run_tiled
from isolect.agents.samples import Shape, grid_shape


class Adapter(nn.Module):
    def __init__(self, network: nn.Module, takes_rows: bool) -> None:
        super().__init__()
        self.network, self.takes_rows = network, takes_rows
        self.in_bfloat16 = False  # multiply in bfloat16, summing in float32
        self.use_kernels = False
        self.trains_channels_last = False  # in memory, even where the code is a user's own
        # A trainer's: the network's parts, found once and not at every step, and what runs them.
        self.in_training: tuple[list[fusing.Part], fusing.Accelerator | None] | None = None

    @property
    def on_kernels(self) -> bool:
        """Whether the CPU's kernels suit it. Without bfloat16 they cannot train in that."""
        return self.use_kernels and (HAS_BFLOAT16 or not (self.in_bfloat16 and self.training))

    def run(self, values: Tensor) -> Tensor:
        """Hand (n, height, width, channels) to the network, and return its output as it is."""
        values = values.flatten(1) if self.takes_rows else values.permute(0, 3, 1, 2)
        rounding = self.in_bfloat16 and self.training
        if self.in_training and self.training:
            parts, accelerator = self.in_training
        else:
            parts, accelerator = fusing.split(self.network), run_tiled if self.on_kernels else None
        in_bfloat16 = rounding or (self.in_bfloat16 and HAS_BFLOAT16)
        channels_last = self.training and self.trains_channels_last
        outputs = fusing.run(parts, values, accelerator, in_bfloat16, rounding, channels_last)
        if not isinstance(outputs, Tensor):
            raise RuntimeError(f"each must return one tensor, not a {type(outputs).__name__}")
        return outputs.float() if outputs.dtype == torch.bfloat16 else outputs

    def __getstate__(self) -> dict[str, Any]:
        """A copy made during training must not run on the original's memory."""
        return {**super().__getstate__(), "in_training": None}


class Speaker(Adapter):
    def __init__(self, encoder: nn.Module, sample_shape: Shape) -> None:
        super().__init__(encoder, takes_rows=len(sample_shape) == 1)

    def forward(self, unit: Tensor) -> Tensor:
        return as_grid(self.run(unit), len(unit))


def as_grid(latents: Tensor, count: int) -> Tensor:
    """An encoder's output for `count` samples as (n, h, w, M)."""
    if latents.ndim not in (2, 4) or len(latents) != count:
        raise RuntimeError(
            f"the encoder returns shape {tuple(latents.shape)} for {count} samples, "
            "not (n, M, h, w) or (n, M)"
        )
    return latents[:, None, None] if latents.ndim == 2 else latents.permute(0, 2, 3, 1)


class Listener(Adapter):
    def __init__(
        self, decoder: nn.Module, sample_shape: Shape, latent_shape: Shape, takes_rows: bool
    ) -> None:
        super().__init__(decoder, takes_rows)
        height, width, channels = grid_shape(sample_shape)
        self.shape, self.latent_shape = (channels, height, width), latent_shape

    def forward(self, vectors: Tensor) -> Tensor:
        samples, wanted = self.run(vectors), torch.Size([len(vectors), *self.shape])
        of_another_size = vectors.shape[1:] != self.latent_shape and samples.ndim == 4
        if samples.shape != wanted and not (of_another_size and samples.shape[:2] == wanted[:2]):
            # Axes of one value may be missing, and all may be flattened into a row.
            sizes = [[size for size in shape if size != 1] for shape in (samples.shape, wanted)]
            if sizes[0] != sizes[1] and samples.shape != (len(vectors), wanted[1:].numel()):
                raise RuntimeError(
                    f"the decoder returns shape {tuple(samples.shape)}, not {tuple(wanted)}"
                )
            samples = samples.reshape(wanted)
        return samples.permute(0, 2, 3, 1)
