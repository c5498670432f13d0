"""torch's fused Adam without its Optimizer class, whose first use imports the compiler (1 s)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class FusedAdam(nn.Module):
    """Adam for one module's parameters. Its state is buffers, so `state_dict` saves it."""

    def __init__(self, module: nn.Module, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.targets: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self.states = [
            (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in self.targets
        ]
        for number, state in enumerate(self.states):
            for name, value in zip(("mean", "square", "steps"), state, strict=True):
                self.register_buffer(f"{name}{number}", value)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        if not self.targets:
            return
        means, squares, steps = map(list, zip(*self.states, strict=True))
        adam(
            self.targets,
            [gradient.contiguous() for gradient in gradients],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
