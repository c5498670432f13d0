"""Save a run now and then, and go on from there to the very same result.

A trainer that draws all random values from its seed and its step needs to store no random state.
"""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from isolect.storage import PathLike, read_arrays, write_arrays

Arrays = dict[str, np.ndarray]


class ResumeFile:
    """One file with a model's state, its torch optimiser's if any, and the run's own facts."""

    def __init__(self, path: PathLike, kind: str, seconds_between_saves: float = math.inf) -> None:
        self.path, self.kind, self._interval = Path(path), kind, seconds_between_saves
        self._saved_at = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._interval

    def save(
        self,
        facts: Mapping[str, Any],
        model: nn.Module,
        optimiser: torch.optim.Optimizer | None = None,
        extra: Arrays | None = None,
    ) -> None:
        """`facts` are JSON. `extra` arrays need names that the model's state does not have."""
        tensors = dict(model.state_dict())
        for index, state in optimiser.state_dict()["state"].items() if optimiser else ():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_arrays(self.path, self.kind, arrays | (extra or {}), facts)
        self._saved_at = time.monotonic()

    def read(self) -> tuple[Arrays, dict[str, Any]]:
        """The arrays for `restore`, and the facts, by which to check first that they fit."""
        return read_arrays(self.path, self.kind)


def restore(
    arrays: Arrays, model: nn.Module, optimiser: torch.optim.Optimizer | None = None
) -> Arrays:
    """Load what `ResumeFile.save` stored, and return the extra arrays."""
    extra = dict(arrays)
    model.load_state_dict({name: torch.tensor(extra.pop(name)) for name in model.state_dict()})
    if optimiser:
        stored = optimiser.state_dict()
        for key in [key for key in extra if key.startswith("optimiser/")]:
            _, index, name = key.split("/")
            stored["state"].setdefault(int(index), {})[name] = torch.tensor(extra.pop(key))
        optimiser.load_state_dict(stored)
    return extra
