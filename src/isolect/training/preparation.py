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
from isolect.agents.agent import Agent
from isolect.agents.building import build_agent, set_precision
from isolect.agents.devices import Device, chosen_device
from isolect.agents.networks import allow_network
from isolect.agents.randomness import seeded
from isolect.agents.samples import as_samples, grid_shape, to_unit
from isolect.errors import IsolectError
from isolect.training.loop import explaining_lack_of_memory
from isolect.training.settings import TrainingSettings
from isolect.training.trainer import (
    Trainer,
    adapters,
    has_plain_networks,
    has_stock_networks,
    losses_on,
)

_FARTHEST_VALUE = 10  # in a training row: its squared error alone is that of thousands of others


def _precision(wanted: str, device: torch.device, agent: Agent) -> str:
    if wanted != "auto":
        return wanted
    if not has_stock_networks([agent]):
        return "float32"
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
    validation: Any = None,
    most_validation: int | None = None,
    snapshots: bool = False,
    starts_by_place: bool = False,
    device: Device = None,
) -> Sequence[Trainer]:
    """One untrained agent for each index array in `train`: alone, or all together.

    An agent's seed comes from `seed` and its own samples, not from its place in the list. So agents
    trained in separate calls do not start from the same weights, which would fake understanding.
    With `starts_by_place`, agent k has the same first weights whatever its samples are.
    """
    allow_network(settings.network)
    samples = as_samples(samples).detach()
    sets = [_checked_rows(rows, len(samples)) for rows in train]
    if len(sets) < 1 + together:
        raise IsolectError(
            f"There are {len(sets)} agents to train. Ask for {1 + together} or more."
        )
    device = chosen_device(device)
    shape = tuple(samples.shape[1:])
    used = {**asdict(settings), "learning_rate": settings.peak_rate, "seed": seed}
    seen: Counter[str] = Counter()
    agents, seeds = [], []
    common = _seed("weights", int(seed))
    for place, rows in enumerate(sets):
        _check_values(samples, rows)
        digest = _digest(samples, rows)
        seeds.append(_seed(int(seed), digest, seen[digest]))
        seen[digest] += 1
        own = _seed("weights", (int(seed), place) if starts_by_place else seeds[-1])
        agents.append(build_agent(shape, used, common if settings.starts_alike else own))
    _check_weights(agents, settings)
    if settings.common_init and not settings.starts_alike:
        _share_start(agents, build_agent(shape, used, common), settings)
    batch = samples[np.resize(sets[0], settings.batch_size)]
    _check_gradients(agents[0], batch)
    if not has_stock_networks(agents) and _takes_channels_last(agents[0], batch):
        for adapter in adapters(agents):
            adapter.trains_channels_last = True
    precision = _precision(settings.precision, device, agents[0])
    for agent in agents:
        set_precision(agent, precision)
    if validation is not None:
        validation = as_samples(validation, shape).detach()
        if grid_shape(validation.shape[1:]) != grid_shape(shape):
            raise IsolectError(
                f"validation has shape {tuple(validation.shape)}, but the samples have {shape}. "
                "Pass held-out samples, such as images[split.validation], not their indices."
            )
        chosen = np.random.default_rng(seeds[0]).permutation(len(validation))[:most_validation]
        validation = validation[chosen]
    with explaining_lack_of_memory(settings, at_once=1):
        samples = samples.to(device)
        validation = None if validation is None else validation.to(device)
    if together:
        return [Trainer(agents, samples, sets[0], settings, seeds[0], validation)]
    members = zip(agents, sets, seeds, strict=True)
    return _stacked(
        [Trainer([a], samples, rows, settings, s, validation, snapshots) for a, rows, s in members]
    )


def _share_start(agents: Sequence[Agent], common: Agent, settings: TrainingSettings) -> None:
    """Copy the same random choice of `common`'s values to every agent.

    Unlike an average of two starts, this keeps each weight's distribution.
    """
    parts = {"networks": ("speaker.", "listener."), "channel": ("channel.",), "all": ("",)}
    random = torch.Generator().manual_seed(common.weights_seed)
    states, shared = [agent.state_dict() for agent in agents], common.state_dict()
    if len({tuple((k, v.shape) for k, v in state.items()) for state in [shared, *states]}) > 1:
        raise IsolectError(
            f"The network {settings.network} differs in shape from agent to agent, so they cannot "
            "share part of a start. Give its builder fixed layers."
        )
    for name, value in shared.items():
        chosen = torch.rand(value.shape, generator=random) < settings.common_share
        if name.startswith(parts[settings.common_part]):
            for state in states:
                state[name].copy_(value.where(chosen, state[name]))


def _check_values(samples: Tensor, rows: np.ndarray) -> None:
    if samples.ndim == 2 and samples.is_floating_point():
        for row, column in (samples[rows].abs() > _FARTHEST_VALUE).nonzero()[:1].tolist():
            raise IsolectError(
                f"Row {rows[row]} holds {samples[rows[row], column]:g} in column {column}, which "
                "would swamp the loss. Scale tables to 0..1 with isolect.scale_table."
            )


def _check_weights(agents: Sequence[Agent], settings: TrainingSettings) -> None:
    first = agents[0]
    if not any(weight.requires_grad for weight in first.parameters()):
        raise IsolectError(
            f"The network {settings.network} has no weights to train. Return trainable modules, "
            "or wrap finished ones with Agent.from_modules."
        )
    # Even a lone agent is compared with another, since strangers may come from separate calls.
    other = agents[1] if agents[1:] else build_agent(first.sample_shape, first.settings, 0)
    ours, theirs = ([w for n in adapters([a]) for w in n.parameters()] for a in (first, other))
    if ours and all(map(torch.equal, ours, theirs, strict=False)) and not settings.starts_alike:
        raise IsolectError(
            f"The network {settings.network} gives every agent the same first weights, which can "
            "fake understanding. Do not set a seed in its builder or, if you mean all to start "
            "alike, as from pretrained weights, set common_init to true."
        )


def _check_gradients(agent: Agent, batch: Tensor) -> None:
    """An encoder that no gradient reaches would silently stay as it began."""
    if has_plain_networks([agent]) and type(agent.channel).__module__.startswith("isolect."):
        return
    trial = build_agent(agent.sample_shape, agent.settings).train()
    weights = [weight for weight in trial.speaker.parameters() if weight.requires_grad]
    with seeded(0), torch.enable_grad():
        vectors = trial.channel(trial.encode(to_unit(batch).to(trial.device))).vectors
        if vectors.requires_grad:
            (vectors * torch.randn_like(vectors)).sum().backward()
    if weights and not any(weight.grad is not None and weight.grad.any() for weight in weights):
        raise IsolectError(
            "No gradient reaches the encoder from the message. Look for detach() in it or, in the "
            "channel, for rounding that lacks a straight-through: x + (x.round() - x).detach()."
        )


def _takes_channels_last(agent: Agent, batch: Tensor) -> bool:
    """Convolutions are faster in that order, but code that calls `view` may refuse it."""
    trial = build_agent(agent.sample_shape, agent.settings).train()
    for adapter in adapters([trial]):
        adapter.trains_channels_last = True
    try:
        with seeded(0), torch.enable_grad():
            losses_on(to_unit(batch).to(trial.device), trial, trial, trial).error.backward()
    except RuntimeError:
        return False
    return True


def _stacked(trainers: Sequence[Trainer]) -> Sequence[Trainer]:
    """Lone agents in stacks, on a GPU or where `agents_at_once` asks; otherwise as they are."""
    first = trainers[0]
    agent, settings, samples = first.agents[0], first.settings, first.samples
    agents = [trainer.agents[0] for trainer in trainers]
    if not agent.channel.stackable or not has_plain_networks(agents):
        return trainers
    if samples.is_cpu and settings.agents_at_once in (None, 1):
        return trainers  # the CPU's kernels take one agent, and are faster than any stack
    if len(set(map(repr, agents))) > 1:
        return trainers  # a builder drew their layers at random
    from isolect.accelerators.gpu.memory import agents_that_fit
    from isolect.accelerators.gpu.stack import Stack

    most = settings.agents_at_once or agents_that_fit(agent, settings, samples.nbytes)
    # Even stacks, since each size is compiled anew.
    parts = np.array_split(np.arange(len(trainers)), -(-len(trainers) // most))
    return [Stack([trainers[number] for number in part.tolist()]) for part in parts]
