"""What a cohort trains on at each turn, all drawn from its seed before the first step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from isolect.agents.samples import to_unit
from isolect.errors import IsolectError
from isolect.training.settings import TrainingSettings


class Schedule(NamedTuple):
    variance: float  # of the cohort's own samples
    batches: Tensor  # (turns, batch_size) rows, on the samples' device
    pairings: list[list[int]]  # (turns, 3), as `draw_pairings` gives them


def draw_schedule(
    samples: Tensor, rows: np.ndarray, agents: int, settings: TrainingSettings, seed: int
) -> Schedule:
    """A step has as many turns as the cohort has agents."""
    variance = _variance(samples, torch.from_numpy(rows).to(samples.device))
    if variance < 1e-12:
        raise IsolectError("An agent's samples are all one value. Give it samples that vary.")
    random, turns = np.random.default_rng(seed), settings.steps * agents
    needed = turns * settings.batch_size
    epochs = [random.permutation(rows) for _ in range(-(-needed // len(rows)))]
    batches = torch.from_numpy(np.concatenate(epochs)[:needed]).view(turns, -1)
    pairings = draw_pairings(agents, turns, random).tolist()
    return Schedule(variance, batches.to(samples.device), pairings)


def draw_pairings(size: int, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 3): a speaker, whose channel is used, and a listener (Algorithm 2, line 7)."""
    speakers = random.integers(size, size=count)
    listeners = (speakers + random.integers(1, max(size, 2), size=count)) % size
    coders = np.where(random.random(count) < 0.5, speakers, listeners)
    return np.stack([speakers, coders, listeners], axis=1)


def _variance(samples: Tensor, rows: Tensor) -> float:
    """Of all values in `samples[rows]`, on the 0..1 scale."""
    total = squares = 0.0
    for piece in rows.split(256):
        values = to_unit(samples[piece]).flatten().double()
        total, squares = total + float(values.sum()), squares + float(values.dot(values))
    count = len(rows) * samples[0].numel()
    return squares / count - (total / count) ** 2
