"""Prepare a population: its untrained agents, their seeds and their trainers."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isolect.accelerators.cpu import tiled
from isolect.agents.building import build_agent
from isolect.agents.devices import Device, chosen_device
from isolect.agents.samples import as_samples
from isolect.errors import IsolectError
from isolect.training.loop import explaining_lack_of_memory
from isolect.training.settings import TrainingSettings
from isolect.training.trainer import Trainer

TEST_SAMPLES = 256  # scored at each record of Algorithm 2


def _precision(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and tiled.HAS_BFLOAT16
    return "bfloat16" if native else "float32"


def _seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def _checked_rows(rows: Any, count: int) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
        raise IsolectError(
            "Each agent needs a non-empty array of sample indices. "
            "Pass a list of them, such as overlap_partition(...).train."
        )
    if rows.min() < 0 or rows.max() >= count:
        raise IsolectError(
            f"Training indices run from {rows.min()} to {rows.max()}, but there are {count} "
            "samples. Pass the samples whose labels were partitioned."
        )
    return rows.astype(np.int64)


def _digest(samples: Tensor, rows: np.ndarray) -> str:
    digest = hashlib.sha256()
    for piece in torch.from_numpy(rows).split(1024):
        digest.update(samples[piece].cpu().contiguous().numpy().data)
    return digest.hexdigest()


def prepare_trainers(
    samples: Any,
    train: Sequence[Any],
    settings: TrainingSettings,
    seed: int,
    *,
    together: bool = False,
    test: Any = None,
    snapshots: bool = False,
    device: Device = None,
) -> Sequence[Trainer]:
    """One untrained agent for each index array in `train`: alone, or all together.

    An agent's seed comes from `seed` and its own samples, not from its place in the list. So agents
    trained in separate calls do not start from the same weights, which would fake understanding.
    """
    if (settings.network, settings.optimiser) != ("paper", "adam"):
        raise IsolectError("Only the paper's network and Adam can be trained so far.")
    samples = as_samples(samples).detach()
    sets = [_checked_rows(rows, len(samples)) for rows in train]
    if len(sets) < 1 + together:
        raise IsolectError(
            f"There are {len(sets)} agents to train. Ask for {1 + together} or more."
        )
    device = chosen_device(device)
    used = {**asdict(settings), "precision": _precision(settings.precision, device), "seed": seed}
    seen: Counter[str] = Counter()
    agents, seeds = [], []
    for rows in sets:
        digest = _digest(samples, rows)
        seeds.append(_seed(int(seed), digest, seen[digest]))
        seen[digest] += 1
        start = _seed("weights", int(seed) if settings.common_init else seeds[-1])
        agents.append(build_agent(tuple(samples.shape[1:]), used, start))
    with explaining_lack_of_memory(settings, at_once=1):
        samples = samples.to(device)
    if not together:
        members = zip(agents, sets, seeds, strict=True)
        return _stacked(
            [
                Trainer([a], samples, rows, settings, s, snapshots=snapshots)
                for a, rows, s in members
            ]
        )
    if test is not None:
        chosen = np.random.default_rng(seeds[0]).permutation(len(test))[:TEST_SAMPLES]
        test = as_samples(test)[chosen].to(device)
    return [Trainer(agents, samples, sets[0], settings, seeds[0], test)]


def _stacked(trainers: Sequence[Trainer]) -> Sequence[Trainer]:
    """Lone agents in stacks, on a GPU or where `agents_at_once` asks; otherwise as they are."""
    first = trainers[0]
    agent, settings, samples = first.agents[0], first.settings, first.samples
    if not agent.channel.stackable:
        return trainers
    if samples.is_cpu and settings.agents_at_once in (None, 1):
        return trainers  # the CPU's kernels take one agent, and are faster than any stack
    from isolect.accelerators.gpu.memory import agents_that_fit
    from isolect.accelerators.gpu.stack import Stack

    most = settings.agents_at_once or agents_that_fit(agent, settings, samples.nbytes)
    # Even stacks, since each size is compiled anew.
    parts = np.array_split(np.arange(len(trainers)), -(-len(trainers) // most))
    return [Stack([trainers[number] for number in part]) for part in parts]
