"""A stack: isolated agents whose tensors lie along one leading axis, so that one step trains all.

`torch.vmap` runs a single agent's own code along that axis. Each agent gets the batches and random
values that it would get alone, and nothing of another's.

One call under `torch.vmap` would fill a whole stack from one generator, so that an agent's values
depended on its place in it. Instead the calls are noted once, repeated for each agent with its own
seed, and answered during the step. That also keeps generators out of the compiled graph.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from isolect.accelerators.fusing import split
from isolect.accelerators.gpu.compiling import compiled
from isolect.accelerators.gpu.grouped import run_in_stack
from isolect.agents.agent import Agent
from isolect.agents.samples import to_unit
from isolect.channels.base import Channel
from isolect.errors import IsolectError
from isolect.training.optimisers import Optimiser, inner_weights
from isolect.training.resuming import ResumeFile
from isolect.training.trainer import (
    Losses,
    Measures,
    Trainer,
    adapters,
    lend_generator,
    losses_on,
    variance,
)

Draw = Callable[[], Tensor]
Tensors = list[Tensor]


class Outcome(NamedTuple):
    gradients: Tensors
    buffers: Tensors  # codebooks and the like, as the step leaves them
    losses: Tensors  # the fields of `Losses`
    statistics: Measures


class _Intercepting(TorchFunctionMode):
    """Hands to `answer` each call that has a generator and makes its result from sizes alone."""

    def __init__(self, answer: Callable[[Draw], Tensor]) -> None:
        super().__init__()
        self._answer = answer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("generator") is None or any(map(torch.is_tensor, (*args, *kwargs.values()))):
            return func(*args, **kwargs)
        return self._answer(partial(func, *args, **kwargs))


class _Alone(nn.Module):
    """One agent's forward pass in plain torch, on whichever tensors are put in place of its own."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = copy.deepcopy(agent).without_kernels().train()

    def forward(self, unit: Tensor) -> tuple[Losses, Measures]:
        return losses_on(unit, self.agent, self.agent, self.agent), self.agent.channel.statistics()


def _tensors(agent: Agent) -> dict[str, Tensor]:
    """By their names in `_Alone`."""
    return dict([*agent.named_parameters("agent"), *agent.named_buffers("agent")])


class Stack(Trainer):
    """Stands in for trainers of one agent each, with equal settings and a `stackable` channel."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        first, agents = trainers[0], [trainer.agents[0] for trainer in trainers]
        shared = first.settings, first.seed, first.validation, first.snapshots
        super().__init__(agents, first.samples, first.rows, *shared)
        self._trainers, self.at_once = trainers, len(trainers)

    def start(self) -> None:
        device, settings = self.samples.device, self.settings
        for trainer in self._trainers:
            trainer.draw_batches()
        self.batches = torch.stack([t.batches for t in self._trainers], 1)  # (steps, agents, batch)
        variances = [variance(self.samples, trainer.rows) for trainer in self._trainers]
        self._inverse_variances = torch.tensor([1 / value for value in variances]).to(device)

        own = [_tensors(agent) for agent in self.agents]
        # Buffers become parameters too, which a CUDA graph reads in place where it copies others.
        self._stacked = nn.ParameterList(
            nn.Parameter(torch.stack([t[name] for t in own]).to(device), first.requires_grad)
            for name, first in own[0].items()
        )
        self._buffers = [tensor for tensor in self._stacked if not tensor.requires_grad]
        by_muon = inner_weights(self.agents[0])
        pairs = zip(self._stacked, own[0].values(), strict=True)
        inner = [rows for rows, tensor in pairs if tensor in by_muon]
        self._optimiser = Optimiser(self._stacked, settings, inner, stacked=True)
        # In the optimiser's order, followed by the buffers.
        name_of = dict(zip(self._stacked, own[0], strict=True))
        self._named = {name_of[rows]: rows for rows in self._optimiser.targets + self._buffers}
        self._state = nn.ModuleList([self._stacked, self._optimiser])

        self._alone = _Alone(self.agents[0]).to(device)
        self._move_agents()
        lend_generator(self._alone, self._generator)
        self._draws: list[Draw] = []
        with torch.no_grad(), _Intercepting(self._note):
            self._alone(to_unit(self.samples.index_select(0, self._trainers[0].batches[0])))
        for adapter in adapters([self._alone.agent]):
            adapter.in_training = split(adapter.network), run_in_stack
        self._run = compiled(self.differentiate) if settings.compile else self.differentiate

    def attach(self) -> None:
        """A stack trains copies, which a callback cannot change."""

    def train_step(self) -> None:
        for module in self._alone.modules():
            if isinstance(module, Channel):
                module.fresh = self.step == 0  # seeding codes is too long to compile
        outcome = (self._run if self.step else self.differentiate)(*self.next_arguments())
        for weight, gradient in zip(self._optimiser.targets, outcome.gradients, strict=True):
            weight.grad = gradient.contiguous()
        self._optimiser.step(self.step)
        for buffer, moved in zip(self._buffers, outcome.buffers, strict=True):
            buffer.copy_(moved)
        self._losses.append(torch.stack(outcome.losses))  # a copy: a graph reuses its outputs
        self._statistics: Measures = outcome.statistics
        self.step += 1

    def next_arguments(self) -> tuple[Tensors, Tensors, Tensors, Tensor, Tensor]:
        """All that `differentiate` reads at this step, each tensor with the agents first."""
        rows = self.batches[self.step]
        batches = self.samples.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        values = []
        for trainer in self._trainers:
            self._generator.manual_seed(trainer.seed + self.step)
            values.append([draw() for draw in self._draws])
        drawn = [torch.stack(of_one_call) for of_one_call in zip(*values, strict=True)]
        return self._optimiser.targets, self._buffers, drawn, batches, self._inverse_variances

    def differentiate(
        self,
        weights: Tensors,
        buffers: Tensors,
        drawn: Tensors,
        batches: Tensor,
        inverse_variances: Tensor,
    ) -> Outcome:
        """It changes no argument: torch 2.11 can compile a write to one ahead of a read."""
        unit = to_unit(batches.flatten(0, 1)).unflatten(0, batches.shape[:2])
        copies = [buffer.clone() for buffer in buffers]
        losses, statistics, moved = torch.vmap(self._one_agent)(weights, copies, drawn, unit)
        total = (losses.channel + losses.error * inverse_variances).sum()
        gradients = torch.autograd.grad(total, weights, materialize_grads=True)
        return Outcome(list(gradients), moved, [part.detach() for part in losses], statistics)

    def _note(self, draw: Draw) -> Tensor:
        self._draws.append(draw)
        return draw()

    def _one_agent(
        self, weights: Tensors, buffers: Tensors, drawn: Tensors, unit: Tensor
    ) -> tuple[Losses, Measures, Tensors]:
        named = dict(zip(self._named, weights + buffers, strict=True))
        waiting = iter(drawn)
        try:
            with _Intercepting(lambda _: next(waiting)):
                losses, statistics = torch.func.functional_call(self._alone, named, unit)
        except RuntimeError as error:
            if "vmap" not in str(error):
                raise
            raise IsolectError(
                f"The channel {self.settings.channel} cannot train in a stack: {error}\n"
                "Remove `stackable = True` from its class."
            ) from error
        # From `named`, which also holds any buffer that the channel has replaced.
        return losses, statistics, [moved.detach() for moved in named.values()][len(weights) :]

    def _validation_loss(self, agent: Agent, samples: Tensor) -> Tensor:
        own = self._trainers[self.agents.index(agent)]  # which has the agent's own seed
        own._generator = self._generator
        return own._validation_loss(agent, samples)

    def _measures(self) -> list[Measures]:
        self._update_agents()
        errors, channel_losses = torch.stack(self._losses).mean(dim=0)
        stacked = {"loss": errors, "channel_loss": channel_losses, **self._statistics}
        on_host = {name: values.detach().to("cpu", copy=True) for name, values in stacked.items()}
        return [{name: rows[n] for name, rows in on_host.items()} for n in range(len(self.agents))]

    def resume(self, file: ResumeFile) -> None:
        super().resume(file)
        self._update_agents()

    def _update_agents(self) -> None:
        for number, agent in enumerate(self.agents):
            for name, tensor in _tensors(agent).items():
                tensor.detach().copy_(self._named[name].detach()[number])

    def _release(self) -> None:
        del self._stacked, self._buffers, self._optimiser, self.batches, self._alone, self._run
        del self._state, self._named
        self._statistics = {}
