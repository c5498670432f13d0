"""Adam, and Muon for inner layers (https://kellerjordan.github.io/posts/muon/).

Adam is torch's, in its functional form: the first use of an Optimizer class imports the compiler,
which takes longer than training a `laptop` agent. torch's Muon takes no convolutions.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from isolect.agents.agent import Agent
from isolect.training.settings import TrainingSettings

MOMENTUM = 0.9
ADAM_SHARE = 0.3  # beside Muon, Adam's rate as a share of Muon's
WARM_UP_STEPS = 20
DECAYING_SHARE = 2 / 3  # of the steps, over which the rates fall to zero
_QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_LONGEST_SIDE = 128  # of a Gram matrix, whose cost grows with its cube


def inner_weights(agent: Agent) -> set[Tensor]:
    """The matrices that Muon trains: all in the networks but the two that touch the samples."""
    kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d
    encoding, decoding = (
        [
            weight
            for layer in network.modules()
            if isinstance(layer, (*kinds, nn.MultiheadAttention))
            for weight in layer.parameters(recurse=False)
            if weight.ndim > 1 and min(len(weight), weight[0].numel()) > 1
        ]
        for network in (agent.speaker, agent.listener)
    )
    return set[Tensor](encoding + decoding) - {*encoding[:1], *decoding[-1:]}


class Optimiser(nn.Module):
    """Its state is buffers, so `state_dict` saves it.

    Under Muon, those `parameters` that are among `inner` get that, and the rest Adam. In a stack,
    each has the agents along its first axis. Those among `movable` are laid end to end in memory
    until `detach`, as are their gradients, so that a step takes few calls.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        settings: TrainingSettings,
        inner: Collection[Tensor],
        movable: Collection[Tensor] = (),
        stacked: bool = False,
    ) -> None:
        super().__init__()
        self.settings, movable = settings, set(movable)
        by_muon = set(inner) if settings.optimiser == "muon" else set()
        by_shape: dict[torch.Size | None, list[Tensor]] = defaultdict(list)
        for weight in (p for p in parameters if p.requires_grad):
            by_shape[weight.shape if weight in by_muon else None].append(weight)
        self._joined: dict[Tensor, list[Tensor]] = {}
        for weights in by_shape.values():
            if moved := [weight for weight in weights if weight in movable]:
                joined = moved[0].new_zeros(sum(weight.numel() for weight in moved))
                joined.grad, self._joined[joined] = torch.zeros_like(joined), moved
                weights[:] = [joined, *(weight for weight in weights if weight not in movable)]
        self._plain = by_shape.pop(None, [])
        self._alike = [
            (_block_shape(shape[stacked:]), same) for shape, same in by_shape.items() if shape
        ]
        self.targets = [*self._plain, *(weight for _, same in self._alike for weight in same)]

        self._means = self._keep("mean", [torch.zeros_like(p) for p in self._plain])
        self._squares = self._keep("square", [torch.zeros_like(p) for p in self._plain])
        self._counts = self._keep("count", [p.new_zeros(()) for p in self._plain])
        sizes = [(same[0], sum(weight.numel() for weight in same)) for _, same in self._alike]
        self._momenta = self._keep("momentum", [like.new_zeros(size) for like, size in sizes])

    @torch.no_grad()
    def attach(self) -> None:
        """Move the movable parameters into the joined tensors."""
        for joined, weights in self._joined.items():
            sizes = [weight.numel() for weight in weights]
            places = zip(
                weights, joined.split(sizes), _gradient(joined).zero_().split(sizes), strict=True
            )
            for weight, values, gradient in places:
                weight.data = values.view(weight.shape).copy_(weight)
                weight.grad = gradient.view(weight.shape) if weight.requires_grad else None

    def detach(self) -> None:
        for weight in chain(*self._joined.values()):
            weight.data, weight.grad = weight.detach().clone(), None

    def _keep(self, name: str, tensors: list[Tensor]) -> list[Tensor]:
        for number, tensor in enumerate(tensors):
            self.register_buffer(f"{name}{number}", tensor)
        return tensors

    @torch.no_grad()
    def step(self, step: int) -> None:
        """Use up the gradients, at the run's step number `step`, counted from 0."""
        rate = self.settings.peak_rate
        if self.settings.optimiser == "muon":
            steps = self.settings.steps
            rising = (step + 1) / min(WARM_UP_STEPS, steps / 3)
            rate *= min(1, rising, (steps - step) / (DECAYING_SHARE * steps))
            self._step_muon(rate)
            rate *= ADAM_SHARE
        if self._plain:
            adam(
                self._plain,
                [_gradient(weight) for weight in self._plain],
                self._means,
                self._squares,
                [],
                self._counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        for weight in self.targets:
            weight.grad = _gradient(weight).zero_() if weight in self._joined else None

    def _step_muon(self, rate: float) -> None:
        directions = []
        for (shape, same), momentum in zip(self._alike, self._momenta, strict=True):
            gradients = [_gradient(weight).flatten() for weight in same]
            gradient = torch.cat(gradients) if gradients[1:] else gradients[0]
            momentum.lerp_(gradient, 1 - MOMENTUM)
            directions.append(gradient.lerp(momentum, MOMENTUM).view(-1, *shape))  # Nesterov's
        for (shape, same), update in zip(self._alike, orthogonalised(directions), strict=True):
            parts = update.view(-1).split_with_sizes([weight.numel() for weight in same])
            for weight, part in zip(same, parts, strict=True):
                weight.sub_(part.view_as(weight), alpha=rate * max(1, shape[0] / shape[1]) ** 0.5)


def _gradient(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def _block_shape(shape: torch.Size) -> tuple[int, int]:
    """A weight as a matrix, cut into blocks of rows if it is large both ways."""
    rows, columns = shape[0], shape[1:].numel()
    while min(rows, columns) > _LONGEST_SIDE and rows % 2 == 0:
        rows //= 2
    return rows, columns


def orthogonalised(batches: Sequence[Tensor]) -> list[Tensor]:
    """Each (n, rows, columns) with its singular values moved near 1, by Newton-Schulz steps.

    A step is X <- p(G) X for G = X Xᵀ, and so G <- p(G) G p(G). Iterating on G alone spares the
    long side, and lets matrices of all lengths share one batch.
    """
    wide = [x if x.shape[1] <= x.shape[2] else x.mT for x in batches]
    results, (a, b, c) = list(batches), _QUINTIC
    for side in {x.shape[1] for x in wide}:
        chosen = [number for number, x in enumerate(wide) if x.shape[1] == side]
        gram = torch.cat([torch.bmm(wide[number], wide[number].mT) for number in chosen])
        # No eigenvalue exceeds the norm of G.
        bound = torch.linalg.vector_norm(gram, dim=(1, 2), keepdim=True).add_(1e-20)
        identity = torch.eye(side, device=gram.device)
        gram, product = gram.div_(bound), None
        for left in reversed(range(_ITERATIONS)):
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
            product = factor * bound.rsqrt() if product is None else torch.bmm(factor, product)
            if left:
                gram = torch.bmm(torch.bmm(factor, gram), factor)
        assert product is not None
        for number, own in zip(chosen, product.split([len(wide[n]) for n in chosen]), strict=True):
            x = batches[number]
            results[number] = torch.bmm(own, x) if wide[number] is x else torch.bmm(x, own.mT)
    return results
