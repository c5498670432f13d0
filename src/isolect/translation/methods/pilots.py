"""All that a listener has to learn from: the anchors, and what the speaker said about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from isolect.agents.agent import Agent
from isolect.translation.translator import common_grid, fold, unfold


@dataclass(frozen=True, eq=False)
class Pilots:
    """The speaker itself is not here, so no method can learn from more than its messages."""

    listener: Agent  # on whose device the tensors are
    anchors: Tensor  # (n, H, W, C) on the 0..1 scale
    heard: Tensor  # (n, h, w, M): the speaker's vectors for them, as they arrived
    own: Tensor  # the listener's own vectors for them

    @property
    def shapes(self) -> dict[str, Any]:
        """The keywords that tell a translator what it takes and gives."""
        return {
            "speaker_shape": tuple(self.heard.shape[1:]),
            "listener_shape": tuple(self.own.shape[1:]),
        }

    @property
    def grid(self) -> tuple[int, int]:
        return common_grid(self.heard.shape[1:], self.own.shape[1:])

    def on_grid(self, vectors: Tensor) -> Tensor:
        return fold(vectors, self.grid)

    def draw(self, cells: Tensor) -> Tensor:
        """The listener's pictures for latents on the common grid, differentiably."""
        return self.listener.decode(unfold(cells, self.own.shape[1:]))

    def squared_errors(self, drawn: Tensor, which: Tensor | slice = slice(None)) -> Tensor:
        """The mean squared error of pictures of the anchors, cell by cell: (n, 1, h, w)."""
        errors = (drawn - self.anchors[which]).square().mean(dim=-1)
        return functional.adaptive_avg_pool2d(errors[:, None], self.grid)

    def trust(self) -> Tensor:
        """A weight for each anchor's each cell, (n, 1, h, w), with mean 1.

        A listener reconstructs best what resembles its training data. Favouring the cells where
        its own error is low thus tilts public anchors towards that data, at no cost in bits.
        """
        drawn = torch.from_numpy(self.listener.listen(self.own)).view_as(self.anchors)
        errors = self.squared_errors(drawn.to(self.anchors)) + 1e-8
        nearby = functional.avg_pool2d(
            functional.pad(errors, (1, 1, 1, 1), mode="replicate"), 3, stride=1
        )
        floor = 2 * nearby.flatten().kthvalue(1 + nearby.numel() // 4).values  # for blank cells
        weights = (1 + nearby / floor) ** -2
        return weights / weights.mean()


def descend(
    loss: Callable[[Tensor], Tensor], batches: Sequence[Tensor], rates: Mapping[Tensor, float]
) -> None:
    """Lower `loss(batch)` by changing the keys of `rates`, which fade over the second half."""
    weights = [weight.requires_grad_() for weight in rates]
    groups = [{"params": [weight], "lr": rate} for weight, rate in rates.items()]
    optimiser = torch.optim.Adam(groups, betas=(0.8, 0.95), eps=1e-16)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, 2 * (1 - step / len(batches)))
    )
    for batch in batches:
        with torch.enable_grad():
            loss(batch).backward(inputs=weights)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    for weight in weights:
        weight.requires_grad_(False)
