"""A cohort: agents that train on the same data and exchange gradients.

Under Algorithm 1 each agent is a cohort of its own. Under Algorithm 2 all form one.
"""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn

from isolect.agents.agent import Agent, evaluating
from isolect.agents.samples import to_unit
from isolect.training.adam import FusedAdam
from isolect.training.draws import lend_generator
from isolect.training.group import Group
from isolect.training.objective import losses_on
from isolect.training.schedule import draw_schedule
from isolect.training.settings import TrainingSettings


class Cohort(Group):
    """One step trains as many pairings as there are agents: one update each, on average."""

    def __init__(
        self,
        agents: Sequence[Agent],
        samples: Tensor,
        rows: np.ndarray,
        settings: TrainingSettings,
        seed: int,
        test: Tensor | None = None,
        snapshots: bool = False,
    ) -> None:
        super().__init__(agents, samples, settings, snapshots)
        self.rows, self.seed, self.test = rows, seed, test
        self.thread_safe = all(agent.channel.thread_safe for agent in agents)
        self._losses: list[Tensor] = []

    def start(self) -> None:
        device, settings = self.samples.device, self.settings
        self._schedule = draw_schedule(
            self.samples, self.rows, len(self.agents), settings, self.seed
        )
        self._generator = torch.Generator(device)
        modules = nn.ModuleList(self.agents).to(device).train()
        lend_generator(modules, self._generator)
        self._optimizers = [
            [FusedAdam(part, settings.learning_rate) for part in (a.speaker, a.channel, a.listener)]
            for a in self.agents
        ]
        self._state = modules.extend(chain(*self._optimizers))

    def train_step(self) -> None:
        first = self.step * len(self.agents)
        for turn in range(first, first + len(self.agents)):
            self._generator.manual_seed(self.seed + turn)
            if not self.thread_safe:
                torch.manual_seed(self.seed + turn)
            batch = to_unit(self.samples.index_select(0, self._schedule.batches[turn]))
            self._train_pairing(batch, self._schedule.pairings[turn])
        self.step += 1

    def _train_pairing(self, batch: Tensor, pairing: Sequence[int]) -> None:
        losses = losses_on(batch, *(self.agents[number] for number in pairing))
        optimizers = [self._optimizers[number][part] for part, number in enumerate(pairing)]
        targets = [target for optimizer in optimizers for target in optimizer.targets]
        loss = losses.total(1 / self._schedule.variance)
        gradients = iter(torch.autograd.grad(loss, targets, materialize_grads=True))
        for optimizer in optimizers:
            optimizer.step(list(islice(gradients, len(optimizer.targets))))
        self._losses += (part.detach() for part in losses)

    def _measures(self) -> list[dict[str, Tensor]]:
        error, channel_loss = torch.stack(self._losses).view(-1, 2).mean(dim=0)
        self._losses.clear()
        measures = [{"loss": error, "channel_loss": channel_loss} for _ in self.agents]
        if len(self.agents) == 1:  # in a larger cohort, a channel may not have been drawn yet
            measures[0] |= self.agents[0].channel.statistics()
        if self.test is not None:
            for agent, own in zip(self.agents, measures, strict=True):
                with evaluating(agent):
                    own["test_loss"] = losses_on(to_unit(self.test), agent, agent, agent).error
        return measures

    def _release(self) -> None:
        lend_generator(self._state, None)
        self._state.cpu().eval()
        del self._optimizers, self._schedule
