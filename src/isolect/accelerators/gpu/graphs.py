"""An agent's whole step as one CUDA graph, which the host starts with a single call."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from isolect.accelerators import fusing
from isolect.accelerators.gpu import triton_runs_on
from isolect.agents.adapters import Adapter
from isolect.agents.agent import Agent
from isolect.agents.samples import to_unit
from isolect.training.trainer import Trainer, adapters


def is_capturable(agent: Agent) -> bool:
    """A graph runs no Python. So code that is not torch's must promise not to need any."""

    def promises(module: nn.Module) -> bool:
        return vars(type(module)).get("capturable", False) and fusing.is_unchanged(module)

    parts = [agent.channel, *(adapter.network for adapter in adapters([agent]))]
    return (
        not fusing.has_global_hooks()
        and all(map(fusing.is_unchanged, [agent, *adapters([agent])]))
        and all(fusing.is_stock(m) or promises(m) for part in parts for m in part.modules())
    )


class GraphTrainer(Trainer):
    """Trains one agent. A first step runs as usual, and shows whether the rest can be replayed."""

    def attach(self) -> None:
        super().attach()
        self._rows = torch.empty_like(self.batches[0])
        self._graph: torch.cuda.CUDAGraph | None = None
        self._replays = None if is_capturable(self.agents[0]) else False  # None: not yet tried

    def _accelerator(self, adapter: Adapter) -> fusing.Accelerator | None:
        if not (self.settings.compile and triton_runs_on(self.samples.device)):
            return None
        from isolect.accelerators.gpu.convolutions import run_chain

        return run_chain

    def train_step(self) -> None:
        self._seed_draws(self.seed + self.step)
        self._rows.copy_(self.batches[self.step])
        self._optimisers[0][0].schedule(self.step)
        if self._replays is None:
            self._replays = self._try_step()
        elif self._replays:
            self._graph = self._graph or self._capture()
            self._graph.replay()
        else:
            self._step()
        self._losses += [self._latest.clone()]
        self.step += 1

    def _step(self) -> None:
        with self._drawing_alone():
            losses = self._differentiate(to_unit(self.samples[self._rows]), [0, 0, 0])
        self._optimisers[0][0].step()
        self._latest: Tensor = torch.stack(losses).detach()

    def _try_step(self) -> bool:
        """Whether the step neither waited for the GPU nor put a new tensor in a buffer's place."""
        buffers, mode = set(self._state.buffers()), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", ".*synchronizing CUDA operation")
            warnings.filterwarnings("ignore", "Synchronization debug mode")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._step()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        others = [w for w in caught if "synchronizing CUDA operation" not in str(w.message)]
        for other in others:
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
        return len(others) == len(caught) and buffers == set(self._state.buffers())

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with (
            self._drawing_alone(),
            torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            self._step()
        return graph

    @contextmanager
    def _drawing_alone(self) -> Iterator[None]:
        """Dropout and the like draw from the agent's generator, since graphs run side by side."""
        shared = torch.cuda.default_generators[self.samples.device.index]
        usual = shared.graphsafe_get_state()
        shared.graphsafe_set_state(self._generator.graphsafe_get_state())
        try:
            yield
        finally:
            shared.graphsafe_set_state(usual)

    def _release(self) -> None:
        super()._release()
        del self._graph, self._rows
