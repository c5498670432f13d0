"""The global generators, from which users' modules draw: torch's, NumPy's and Python's."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def seed_globally(seed: int, device: torch.device = CPU) -> None:
    """Unlike `torch.manual_seed`, this leaves other devices alone."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw from `seed`, and then leave the generators as they were."""
    states, on_gpu = (np.random.get_state(), random.getstate()), device.type in ("cuda", "mps")
    with torch.random.fork_rng([device] * on_gpu, device_type=device.type if on_gpu else "cuda"):
        try:
            seed_globally(seed, device)
            yield
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])
