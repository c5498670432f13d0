"""A short run of Adam. torch.optim takes longer to import than a handshake takes to run."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.8, 0.95  # short, as the runs are


def descend(
    loss: Callable[[Tensor], Tensor], batches: Sequence[Tensor], rates: Mapping[Tensor, float]
) -> None:
    """Lower `loss(batch)` by changing the keys of `rates`, which fade over the second half.

    No other tensor gets a gradient, so whatever `loss` runs through stays as it was.
    """
    weights = [weight.requires_grad_() for weight in rates]
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    for step, batch in enumerate(batches, 1):
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss(batch), weights, materialize_grads=True)
        pace = min(1, 2 * (1 - (step - 1) / len(batches)))
        pace *= (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean.lerp_(gradient, 1 - _MOMENTUM)
            square.lerp_(gradient.square(), 1 - _MEMORY)
            weight.detach().addcdiv_(mean, square.sqrt() + 1e-16, value=-pace * rates[weight])
    for weight in weights:
        weight.requires_grad_(False)
