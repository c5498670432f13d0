"""The training step, and the records of it.

Every random draw follows from a seed and the step, so a resumed run needs no random state.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.accelerators import fusing
from isolect.accelerators.cpu.tiled import TiledSteps, run_tiled
from isolect.agents.adapters import Adapter
from isolect.agents.agent import Agent, evaluating
from isolect.agents.randomness import seed_globally
from isolect.agents.samples import to_unit
from isolect.channels.base import Channel
from isolect.errors import IsolectError
from isolect.training.optimisers import Optimiser, inner_weights
from isolect.training.resuming import ResumeFile, restore
from isolect.training.settings import TrainingSettings
from isolect.training.trace import Trace

RECORDS = 20
_VALUES_AT_ONCE = 1 << 18
Measures = dict[str, Tensor]


class Losses(NamedTuple):
    """What training lowers (Eq. 2 and 3)."""

    error: Tensor  # plain MSE on the 0..1 scale
    channel: Tensor


def losses_on(unit: Tensor, speaker: Agent, coder: Agent, listener: Agent) -> Losses:
    """Send samples through one agent's speaker, one's channel and one's listener."""
    sent = coder.channel(speaker.encode(unit))
    return Losses(functional.mse_loss(listener.decode(sent.vectors), unit), sent.loss)


def draw_pairings(size: int, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 3): a speaker, whose channel is used, and a listener (Algorithm 2, line 7)."""
    speakers = random.integers(size, size=count)
    listeners = (speakers + random.integers(1, max(size, 2), size=count)) % size
    coders = np.where(random.random(count) < 0.5, speakers, listeners)
    return np.stack([speakers, coders, listeners], axis=1)


def lend_generator(module: nn.Module, generator: torch.Generator | None) -> None:
    for part in module.modules():
        if isinstance(part, Channel):
            part.generator = generator


def adapters(agents: Sequence[Agent]) -> list[Adapter]:
    return [part for agent in agents for part in agent.children() if isinstance(part, Adapter)]


def has_plain_networks(agents: Sequence[Agent]) -> bool:
    return all(fusing.is_all_plain(adapter.network) for adapter in adapters(agents))


def has_stock_networks(agents: Sequence[Agent]) -> bool:
    return all(fusing.is_all_stock(adapter.network) for adapter in adapters(agents))


class Trainer:
    """Trains one agent alone (Algorithm 1), or several in random pairs (Algorithm 2).

    A step has as many turns as there are agents: one update each, on average. Only at a record
    does the host wait for the device.
    """

    at_once = 1  # agents that one forward and backward pass trains

    def __init__(
        self,
        agents: Sequence[Agent],
        samples: Tensor,
        rows: np.ndarray,
        settings: TrainingSettings,
        seed: int,
        validation: Tensor | None = None,
        snapshots: bool = False,
    ) -> None:
        self.agents, self.samples, self.rows = list(agents), samples, rows
        self.settings, self.seed = settings, seed
        self.validation, self.snapshots = validation, snapshots
        self.thread_safe = has_plain_networks(agents) and all(a.channel.thread_safe for a in agents)
        self.step = 0
        self.traces: list[Trace] = [{} for _ in agents]
        self._losses: list[Tensor] = []
        # The first step has a record too, to show where training began.
        self._record_steps = {1} | {-(-settings.steps * n // RECORDS) for n in range(RECORDS + 1)}

    def draw_batches(self) -> None:
        """Choose every turn's rows and pairing before the first step."""
        random, turns = np.random.default_rng(self.seed), self.settings.steps * len(self.agents)
        needed = turns * self.settings.batch_size
        epochs = [random.permutation(self.rows) for _ in range(-(-needed // len(self.rows)))]
        batches = torch.from_numpy(np.concatenate(epochs)[:needed]).view(turns, -1)
        self.batches = batches.to(self.samples.device)
        self._pairings = draw_pairings(len(self.agents), turns, random).tolist()

    def start(self) -> None:
        """Move to the samples' device, and set up the optimisers."""
        self.draw_batches()
        self._variance = variance(self.samples, self.rows)
        self._coming = self._coming_batches()
        modules = self._move_agents()
        modules.zero_grad()
        # Code of a user's own may move its weights in memory, or read their gradients.
        stock = self.samples.is_cpu and has_stock_networks(self.agents)
        self._optimisers = []
        for agent in self.agents:
            alone = len(self.agents) == 1  # then all its parts learn at every turn
            parts = [agent] if alone else [agent.speaker, agent.channel, agent.listener]
            weights = [weight for adapter in adapters([agent]) for weight in adapter.parameters()]
            movable = weights if stock and len(set(weights)) == len(weights) else []
            options = self.settings, inner_weights(agent), movable
            self._optimisers.append([Optimiser(part.parameters(), *options) for part in parts])
        self._state = modules.extend(chain(*self._optimisers))
        self.attach()

    def attach(self) -> None:
        """Take the networks as they now are. Call it again whenever they may have been changed."""
        self._state.train()
        for optimiser in chain(*self._optimisers):
            optimiser.attach()
        for adapter in adapters(self.agents):
            accelerator: fusing.Accelerator | None = None
            if adapter.on_kernels and self.samples.is_cpu:
                learning = [weight for weight in adapter.parameters() if weight.requires_grad]
                joined = all(weight.grad is not None for weight in learning)
                in_place = joined and has_stock_networks(self.agents)
                accelerator = (
                    TiledSteps(keeps_memory=len(self.agents) == 1) if in_place else run_tiled
                )
            adapter.in_training = fusing.split(adapter.network), accelerator

    def train_step(self) -> None:
        first = self.step * len(self.agents)
        for turn in range(first, first + len(self.agents)):
            self._seed_draws(self.seed + turn)
            self._train_pairing(next(self._coming), self._pairings[turn])
        self.step += 1

    def train_to_next_record(self, after_step: Callable[[], None]) -> None:
        while True:
            self.train_step()
            after_step()
            if self.step in self._record_steps:
                break
        self._record()

    def finish(self) -> None:
        """Leave the agents as a checkpoint would give them: on the CPU, evaluating."""
        if not all(value.isfinite().all() for value in self._state.state_dict().values()):
            raise self._diverged()
        self._release()
        for agent, trace in zip(self.agents, self.traces, strict=True):
            lend_generator(agent.cpu().eval(), None)
            agent.keep_records(trace)

    def save(self, file: ResumeFile) -> None:
        """Store weights, codebooks, optimisers and traces. Call it at a record."""
        traces = {
            f"{number}/{name}": rows
            for number, trace in enumerate(self.traces)
            for name, rows in trace.items()
        }
        file.save({"step": self.step}, self._state, extra=traces)

    def resume(self, file: ResumeFile) -> None:
        arrays, facts = file.read()
        for key, rows in restore(arrays, self._state).items():
            number, name = key.split("/", 1)
            self.traces[int(number)][name] = rows
        self.step = facts["step"]

    def _coming_batches(self) -> Iterator[Tensor]:
        """From the step at which it is first asked. Small batches are fetched several at a time."""
        count = max(1, _VALUES_AT_ONCE // (self.settings.batch_size * self.samples[0].numel()))
        for rows in self.batches[self.step * len(self.agents) :].split(count):
            yield from to_unit(self.samples.index_select(0, rows.flatten())).split(rows.shape[1])

    def _move_agents(self) -> nn.ModuleList:
        self._generator = torch.Generator(self.samples.device)
        modules = nn.ModuleList(self.agents).to(self.samples.device).train()
        lend_generator(modules, self._generator)
        return modules

    def _seed_draws(self, seed: int) -> None:
        self._generator.manual_seed(seed)
        if not self.thread_safe:
            seed_globally(seed, self.samples.device)

    def _train_pairing(self, batch: Tensor, pairing: Sequence[int]) -> None:
        losses = losses_on(batch, *(self.agents[number] for number in pairing))
        torch.add(losses.channel, losses.error, alpha=1 / self._variance).backward()
        for part in range(len(self._optimisers[0])):
            self._optimisers[pairing[part]][part].step(self.step)
        self._losses += (part.detach() for part in losses)

    def _validation_loss(self, agent: Agent, samples: Tensor) -> Tensor:
        self._seed_draws(self.seed - 1)
        with evaluating(agent):
            batches = map(to_unit, samples.split(agent.batch_limit))
            errors = [len(unit) * losses_on(unit, agent, agent, agent).error for unit in batches]
        return torch.stack(errors).sum() / len(samples)

    def _measures(self) -> list[Measures]:
        """Each agent's `loss` and `channel_loss` since the last record, and any statistics."""
        error, channel_loss = torch.stack(self._losses).view(-1, 2).mean(dim=0)
        # Among several agents, a channel may not have been drawn yet.
        statistics = self.agents[0].channel.statistics() if len(self.agents) == 1 else {}
        return [{"loss": error, "channel_loss": channel_loss, **statistics} for _ in self.agents]

    def _release(self) -> None:
        """Free the device."""
        for optimiser in chain(*self._optimisers):
            optimiser.detach()
        for adapter in adapters(self.agents):
            adapter.in_training = None
        del self._state, self._optimisers, self.batches, self._coming

    def _record(self) -> None:
        for agent, measures, trace in zip(self.agents, self._measures(), self.traces, strict=True):
            if not (measures["loss"] + measures["channel_loss"]).isfinite():
                raise self._diverged()
            if not self.snapshots:
                measures.pop("codebook", None)
            if self.validation is not None:
                measures["validation_loss"] = self._validation_loss(agent, self.validation)
            for name, value in {"step": torch.tensor(self.step), **measures}.items():
                row = value.detach().cpu().numpy()[None].copy()
                trace[name] = np.concatenate([trace[name], row]) if name in trace else row
            agent.keep_records(trace)
        self._losses.clear()

    def _diverged(self) -> IsolectError:
        return IsolectError(
            f"The {self.settings.channel} agent's loss was no longer finite by step {self.step}, "
            f"so it was not saved. Lower learning_rate (now {self.settings.peak_rate:g})."
        )


def variance(samples: Tensor, rows: np.ndarray) -> float:
    """Of all values in `samples[rows]`, on the 0..1 scale."""
    total = squares = 0.0
    for piece in torch.from_numpy(rows).split(256):
        values = to_unit(samples[piece].cpu()).flatten().double()  # MPS has no float64
        total, squares = total + float(values.sum()), squares + float(values.dot(values))
    count = len(rows) * samples[0].numel()
    if (found := squares / count - (total / count) ** 2) < 1e-12:
        raise IsolectError("An agent's samples are all one value. Give it samples that vary.")
    return found
