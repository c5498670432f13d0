"""A group: agents that take their steps at the same time, and are saved and resumed as one.

Every random draw follows from a seed and the step, so a resumed run needs no random state.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from isolect.agents.agent import Agent
from isolect.agents.checkpoints import module_arrays, restore_module
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays
from isolect.training.settings import TrainingSettings
from isolect.training.trace import Trace

RECORDS = 20


class Group(ABC):
    """Only at a record does the host wait for the device."""

    at_once = 1  # agents that one forward and backward pass trains
    _state: nn.Module  # from `start` to `finish`: weights, codebooks and optimisers

    def __init__(
        self, agents: Sequence[Agent], samples: Tensor, settings: TrainingSettings, snapshots: bool
    ) -> None:
        self.agents, self.samples, self.settings = list(agents), samples, settings
        self.snapshots = snapshots
        self.step = 0
        self.traces: list[Trace] = [{} for _ in agents]
        # The first step has a record too, to show where training began.
        self._record_steps = {
            1,
            *(-(-settings.steps * n // RECORDS) for n in range(1, RECORDS + 1)),
        }

    @abstractmethod
    def start(self) -> None:
        """Move to the samples' device, and draw every batch."""

    @abstractmethod
    def train_step(self) -> None: ...

    @abstractmethod
    def _measures(self) -> list[dict[str, Tensor]]:
        """Each agent's `loss` and `channel_loss` since the last record, and any statistics."""

    @abstractmethod
    def _release(self) -> None:
        """Hand what was learnt to the agents, on the CPU, and free the device."""

    def train_to_next_record(self, after_step: Callable[[], None]) -> None:
        while True:
            self.train_step()
            after_step()
            if self.step in self._record_steps:
                return self._record()

    def finish(self) -> None:
        """Leave the agents as a checkpoint would give them: on the CPU, evaluating."""
        if not all(value.isfinite().all() for value in self._state.state_dict().values()):
            raise self._diverged()
        self._release()
        del self._state

    def save(self, path: PathLike) -> None:
        """Store weights, codebooks, optimisers and traces. Call it at a record."""
        arrays = module_arrays(self._state)
        for number, trace in enumerate(self.traces):
            arrays |= {f"trace/{number}/{name}": rows for name, rows in trace.items()}
        write_arrays(path, "training state", arrays, {"step": self.step})

    def resume(self, path: PathLike) -> None:
        arrays, progress = read_arrays(path, "training state")
        for key in [key for key in arrays if key.startswith("trace/")]:
            _, number, name = key.split("/", 2)
            self.traces[int(number)][name] = arrays.pop(key)
        restore_module(self._state, arrays)
        self.step = progress["step"]

    def _record(self) -> None:
        for measures, trace in zip(self._measures(), self.traces, strict=True):
            if not (measures["loss"] + measures["channel_loss"]).isfinite():
                raise self._diverged()
            if not self.snapshots:
                measures.pop("codebook", None)
            for name, value in {"step": torch.tensor(self.step), **measures}.items():
                row = value.cpu().numpy()[None]
                trace[name] = np.concatenate([trace[name], row]) if name in trace else row

    def _diverged(self) -> IsolectError:
        return IsolectError(
            f"The {self.settings.channel} agent's loss was no longer finite by step {self.step}, "
            f"so it was not saved. Lower learning_rate (now {self.settings.learning_rate:g})."
        )
