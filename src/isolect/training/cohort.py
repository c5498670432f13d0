"""A cohort: agents that train on the same data and exchange gradients.

Under Algorithm 1 each agent is a cohort of its own. Under Algorithm 2 all form one. Every random
draw follows from the cohort's seed and the step, so a resumed run needs no random state.
"""

from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.agents.agent import Agent, evaluating
from isolect.agents.checkpoints import module_arrays, restore_module
from isolect.agents.samples import to_unit
from isolect.channels.base import Channel
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays
from isolect.training.adam import FusedAdam
from isolect.training.settings import TrainingSettings
from isolect.training.trace import Trace

RECORDS = 20


def _variance(samples: Tensor, rows: Tensor) -> float:
    """Of all values in `samples[rows]`, on the 0..1 scale."""
    total = squares = 0.0
    for piece in rows.split(256):
        values = to_unit(samples[piece]).flatten().double()
        total, squares = total + float(values.sum()), squares + float(values.dot(values))
    count = len(rows) * samples[0].numel()
    return squares / count - (total / count) ** 2


def draw_pairings(size: int, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 3): a speaker, whose channel is used, and a listener (Algorithm 2, line 7)."""
    speakers = random.integers(size, size=count)
    listeners = (speakers + random.integers(1, max(size, 2), size=count)) % size
    coders = np.where(random.random(count) < 0.5, speakers, listeners)
    return np.stack([speakers, coders, listeners], axis=1)


class Cohort:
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
        self.agents, self.samples, self.settings = list(agents), samples, settings
        self.seed, self.test, self.snapshots = seed, test, snapshots
        self.step = 0
        self.traces: list[Trace] = [{} for _ in agents]
        self.thread_safe = all(agent.channel.thread_safe for agent in agents)
        self._rows = rows
        # The first step has a record too, to show where training began.
        self._record_steps = {
            1,
            *(-(-settings.steps * n // RECORDS) for n in range(1, RECORDS + 1)),
        }
        self._losses: list[Tensor] = []

    def start(self) -> None:
        """Move to the samples' device, and draw every batch and pairing."""
        device, settings = self.samples.device, self.settings
        self._variance = _variance(self.samples, torch.from_numpy(self._rows).to(device))
        if self._variance < 1e-12:
            raise IsolectError("An agent's samples are all one value. Give it samples that vary.")
        random = np.random.default_rng(self.seed)
        count = settings.steps * len(self.agents)
        needed = count * settings.batch_size
        epochs = [random.permutation(self._rows) for _ in range(-(-needed // len(self._rows)))]
        self._batches = torch.from_numpy(np.concatenate(epochs)[:needed]).view(count, -1).to(device)
        self._pairings = draw_pairings(len(self.agents), count, random).tolist()
        self._generator = torch.Generator(device)
        self._modules = nn.ModuleList(self.agents).to(device).train()
        self._lend(self._generator)
        self._optimizers = [
            [FusedAdam(part, settings.learning_rate) for part in (a.speaker, a.channel, a.listener)]
            for a in self.agents
        ]
        self._modules.extend(chain(*self._optimizers))

    def finish(self) -> None:
        """Leave the agents as a checkpoint would give them: on the CPU, evaluating."""
        if not all(value.isfinite().all() for value in self._modules.state_dict().values()):
            raise self._diverged()
        self._lend(None)
        self._modules.cpu().eval()
        del self._modules, self._optimizers, self._batches

    def train_to_next_record(self, after_step: Callable[[], None]) -> None:
        while True:
            self.train_step()
            after_step()
            if self.step in self._record_steps:
                return self._record()

    def train_step(self) -> None:
        first = self.step * len(self.agents)
        for turn in range(first, first + len(self.agents)):
            self._generator.manual_seed(self.seed + turn)
            if not self.thread_safe:
                torch.manual_seed(self.seed + turn)
            batch = to_unit(self.samples.index_select(0, self._batches[turn]))
            self._train_pairing(batch, *self._pairings[turn])
        self.step += 1

    def save(self, path: PathLike) -> None:
        """Store weights, codebooks, optimisers and traces. Call it at a record."""
        arrays = module_arrays(self._modules)
        for number, trace in enumerate(self.traces):
            arrays |= {f"trace/{number}/{name}": rows for name, rows in trace.items()}
        write_arrays(path, "training state", arrays, {"step": self.step})

    def resume(self, path: PathLike) -> None:
        arrays, progress = read_arrays(path, "training state")
        for key in [key for key in arrays if key.startswith("trace/")]:
            _, number, name = key.split("/", 2)
            self.traces[int(number)][name] = arrays.pop(key)
        restore_module(self._modules, arrays)
        self.step = progress["step"]

    def _lend(self, generator: torch.Generator | None) -> None:
        for module in self._modules.modules():
            if isinstance(module, Channel):
                module.generator = generator

    def _train_pairing(self, batch: Tensor, speaker: int, coder: int, listener: int) -> None:
        sent = self.agents[coder].channel(self.agents[speaker].encode(batch))
        error = functional.mse_loss(self.agents[listener].decode(sent.vectors), batch)
        optimizers = [
            self._optimizers[a][part] for part, a in enumerate((speaker, coder, listener))
        ]
        targets = [target for optimizer in optimizers for target in optimizer.targets]
        loss = torch.add(sent.loss, error, alpha=1 / self._variance)
        gradients = iter(torch.autograd.grad(loss, targets, materialize_grads=True))
        for optimizer in optimizers:
            optimizer.step(list(islice(gradients, len(optimizer.targets))))
        self._losses += error.detach(), sent.loss.detach()

    def _record(self) -> None:
        losses = torch.stack(self._losses).view(-1, 2).mean(dim=0)
        self._losses.clear()
        if not losses.isfinite().all():
            raise self._diverged()
        for agent, trace in zip(self.agents, self.traces, strict=True):
            record = {"step": torch.tensor(self.step), "loss": losses[0], "channel_loss": losses[1]}
            if len(self.agents) == 1:  # in a larger cohort, a channel may not have been drawn yet
                record |= agent.channel.statistics()
            if not self.snapshots:
                record.pop("codebook", None)
            if self.test is not None:
                record["test_loss"] = self._own_loss(agent, self.test)
            for name, value in record.items():
                row = value.cpu().numpy()[None]
                trace[name] = np.concatenate([trace[name], row]) if name in trace else row

    @staticmethod
    def _own_loss(agent: Agent, samples: Tensor) -> Tensor:
        with evaluating(agent):
            unit = to_unit(samples)
            return functional.mse_loss(
                agent.decode(agent.channel(agent.encode(unit)).vectors), unit
            )

    def _diverged(self) -> IsolectError:
        return IsolectError(
            f"The {self.settings.channel} agent's loss was no longer finite by step {self.step}, "
            f"so it was not saved. Lower learning_rate (now {self.settings.learning_rate:g})."
        )
