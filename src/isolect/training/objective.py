"""What training lowers (Eq. 2 and 3)."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from isolect.agents.agent import Agent


class Losses(NamedTuple):
    error: Tensor  # plain MSE on the 0..1 scale
    channel: Tensor

    def total(self, inverse_variance: float | Tensor) -> Tensor:
        return self.channel + self.error * inverse_variance


def losses_on(unit: Tensor, speaker: Agent, coder: Agent, listener: Agent) -> Losses:
    """Send samples through one agent's speaker, one's channel and one's listener."""
    sent = coder.channel(speaker.encode(unit))
    return Losses(functional.mse_loss(listener.decode(sent.vectors), unit), sent.loss)
