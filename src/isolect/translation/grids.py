"""Bring latent grids of different sizes onto one, all as (n, height, width, values)."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional


def common_grid(speaker: Sequence[int], listener: Sequence[int]) -> tuple[int, int]:
    """The speaker's grid where it divides the listener's, and otherwise the listener's."""
    height, width = (
        heard if wanted % heard == 0 else wanted
        for heard, wanted in zip(speaker[:2], listener[:2], strict=True)
    )
    return height, width


def fold(vectors: Tensor, grid: Sequence[int]) -> Tensor:
    """Join each cell's vectors into one, after stretching a grid that does not divide evenly."""
    count, height, width, _ = vectors.shape
    rows, columns = math.ceil(height / grid[0]), math.ceil(width / grid[1])
    if (size := (rows * grid[0], columns * grid[1])) != (height, width):
        planes = functional.interpolate(vectors.permute(0, 3, 1, 2), size, mode="bilinear")
        vectors = planes.permute(0, 2, 3, 1)
    cells = vectors.reshape(count, grid[0], rows, grid[1], columns, vectors.shape[-1])
    return cells.transpose(2, 3).flatten(3)


def unfold(cells: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `fold`, for latents of `shape`."""
    count, height, width, _ = cells.shape
    split = cells.reshape(count, height, width, shape[0] // height, shape[1] // width, shape[2])
    return split.transpose(2, 3).reshape(count, *shape)


def neighbourhoods(cells: Tensor, reach: int) -> Tensor:
    """Each cell's reach x reach surroundings as one vector, with zeros beyond the edge."""
    margin = reach // 2
    padded = functional.pad(cells, (0, 0, margin, margin, margin, margin))
    return padded.unfold(1, reach, 1).unfold(2, reach, 1).permute(0, 1, 2, 4, 5, 3).flatten(3)
