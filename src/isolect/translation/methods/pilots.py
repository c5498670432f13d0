"""All that a listener has to learn from: the anchors, and both parties' vectors for them."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from isolect.agents.agent import Agent
from isolect.agents.message import MAX_VALUES
from isolect.errors import IsolectError
from isolect.translation.translator import cell_size, common_grid, fold, unfold

Rows = Tensor | slice


@dataclass(frozen=True, eq=False)
class Pilots:
    """The speaker itself is not here, so no method can learn from more than its packet."""

    listener: Agent  # on whose device the tensors are
    anchors: Tensor  # (n, H, W, C) on the 0..1 scale
    heard: Tensor  # (n, h, w, M): the speaker's vectors for them, as they arrived
    own: Tensor  # the listener's own vectors for them
    quantised: bool = False  # whether the speaker sends codes
    reach: int = 3
    noise_std: float = 0.0
    effort: float = 1.0
    progress: bool = False
    # The CPU's, so that every device gets the same draws.
    random: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def __post_init__(self) -> None:
        rows, columns = cell_size(self.heard.shape[1:], self.grid)
        stretched = len(self.heard) * rows * columns * self.heard.shape[-1]
        if stretched * self.grid[0] * self.grid[1] > MAX_VALUES:
            raise IsolectError(
                f"On the listener's grid, the anchors' messages are past the limit of "
                f"{MAX_VALUES:,} values. Use fewer anchors."
            )

    @property
    def grid(self) -> tuple[int, int]:
        """On which a method maps the speaker's cells to the listener's."""
        return common_grid(self.heard.shape[1:], self.own.shape[1:])

    def on_grid(self, vectors: Tensor) -> Tensor:
        return fold(vectors, self.grid, cell_size(vectors.shape[1:], self.grid))

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.random).to(self.heard.device)

    def noisy(self, vectors: Tensor) -> Tensor:
        """The vectors on the grid, after a fresh draw of the channel's noise."""
        if self.noise_std:
            vectors = vectors + self.noise_std * self.normal(*vectors.shape)
        return self.on_grid(vectors)

    def draw(self, cells: Tensor) -> Tensor:
        """The listener's pictures for latents on the grid, differentiably."""
        return self.listener.decode(unfold(cells, cell_size(self.own.shape[1:], self.grid)))

    def errors(self, cells: Tensor, rows: Rows) -> Tensor:
        """The mean squared error of the pictures of those anchors, cell by cell: (n, 1, h, w)."""
        squares = (self.draw(cells) - self.anchors[rows]).square()
        return functional.adaptive_avg_pool2d(squares.permute(0, 3, 1, 2), self.grid).mean(1, True)

    def batches(self, size: int) -> list[slice]:
        return [slice(first, first + size) for first in range(0, len(self.anchors), size)]
