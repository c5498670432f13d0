"""Algorithms 1 and 2 as library calls."""

from collections.abc import Sequence
from typing import Any

from isolect.agents.agent import Agent
from isolect.agents.devices import Device
from isolect.storage import PathLike
from isolect.training.loop import run_trainers
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at
from isolect.training.watching import Callback


def train_isolated(
    images: Any,
    train: Sequence[Any],
    channel: str = "vq32",
    scale: str = "laptop",
    *,
    seed: int = 0,
    device: Device = None,
    validation: Any = None,
    callback: Callback | None = None,
    tensorboard: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Agent]:
    """Train one agent on each index array in `train`, sharing nothing (Algorithm 1).

    `images` is uint8, (n, height, width) or (n, height, width, channels); or table rows
    (n, columns) scaled to 0..1. `settings` change the scale's `TrainingSettings`, as in
    `steps=1000`. Training takes a GPU if there is one; the agents come back on the CPU.

    At each of about 20 records, an agent is scored on the `validation` samples, which never feed
    training; a row is added to its `history`; `callback(agent, record)` is called; and the row
    goes into the `tensorboard` folder.
    """
    chosen = settings_at(scale, channel=channel, **settings)
    trainers = prepare_trainers(images, train, chosen, seed, validation=validation, device=device)
    run_trainers(
        trainers,
        callback=callback,
        tensorboard=tensorboard,
        progress=progress,
    )
    return [agent for trainer in trainers for agent in trainer.agents]


def train_together(
    images: Any,
    agents: int = 10,
    channel: str = "vq32",
    scale: str = "laptop",
    *,
    seed: int = 0,
    device: Device = None,
    validation: Any = None,
    callback: Callback | None = None,
    tensorboard: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> list[Agent]:
    """Train `agents` agents on all of `images`, in random pairs (Algorithm 2).

    One step is as many pairings as there are agents. The rest is as in `train_isolated`.
    """
    chosen = settings_at(scale, channel=channel, **settings)
    everything = [range(len(images))] * agents
    trainers = prepare_trainers(
        images, everything, chosen, seed, together=True, validation=validation, device=device
    )
    run_trainers(
        trainers,
        callback=callback,
        tensorboard=tensorboard,
        progress=progress,
    )
    return trainers[0].agents
