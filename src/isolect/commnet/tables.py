"""The steps that turn a run into a learning curve, or a log of its messages."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from isolect.commnet.roads import LAYOUTS
from isolect.commnet.runs import ANALYSIS, Run, isolated, load_run, stream
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.tasks.junction import BRAKE, COLLISION_COST
from isolect.commnet.trainer import make_rollout
from isolect.errors import IsolectError
from isolect.tables import write_table


def describe(run: Run) -> dict[str, Any]:
    """The columns that say which run a row came from."""
    settings = asdict(run.settings)
    names = ("task", "module", "training", "optimiser", "returns", "reset_on_join", "batch_size")
    local = "" if run.settings.reach is None else "_local"
    return {
        "controller": run.settings.controller + local,
        "channel": run.settings.channel or "",
        **{name: settings[name] for name in names},
        "budget": run.settings.env_steps,
        "vision": getattr(make_environment(run.settings, 1), "vision", 0),
        "bits": run.net.message_rate.bits(),
        "seed": run.seed,
    }


def curve_table(run: Run) -> pd.DataFrame:
    """One row per evaluation. The row marked `final` is the run's result."""
    curve = pd.DataFrame(run.curve).sort_index(axis="columns")
    return (
        pd.DataFrame(describe(run), curve.index)
        .join(curve)
        .assign(final=curve.index == len(curve) - 1)
    )


def write_curve(output: Path, run: Path) -> None:
    write_table(curve_table(load_run(run)), output)


def message_log(run: Run, episodes: int) -> pd.DataFrame:
    """One row per car and step: its cell, what it did there, and its last message C h.

    A message, less the mean message, is given by its norm and its first two principal components.
    `crashed` says that the step ended in a shared cell.
    """
    net, settings = run.net.eval(), run.settings
    if settings.task not in LAYOUTS or settings.controller != "commnet" or settings.channel:
        raise IsolectError("A message log needs a plain CommNet trained on a traffic junction.")
    rollout = make_rollout(net, settings, episodes)
    with isolated(), torch.no_grad():
        rollout.play(stream(run.seed, ANALYSIS))
    alive, last_exchange = rollout.alive, -1 if net.recurrent else -2
    spoken = [
        rollout.hidden(time, last_exchange)[alive[time].ravel()[step.slots]]
        for time, step in enumerate(rollout.steps)
    ]
    messages = np.concatenate(spoken) @ net.mix[-1, settings.hidden :].detach().double().numpy()
    messages -= messages.mean(0)  # what all cars always say is only a bias to the listener
    variances, axes = np.linalg.eigh(np.cov(messages.T))
    first, second = (messages @ axes[:, [-1, -2]]).T.astype(np.float32)
    time, episode, slot = np.nonzero(alive)
    columns = {
        "episode": episode,
        "time": time,
        "slot": slot,
        "row": rollout.positions[alive][:, 0],
        "column": rollout.positions[alive][:, 1],
        "braked": rollout.actions[alive] == BRAKE,
        "crashed": rollout.rewards[alive] <= -COLLISION_COST,
        "norm": np.linalg.norm(messages, axis=1).astype(np.float32),
        "pc1": first,
        "pc2": second,
        "explained": variances[-2:].sum() / variances.sum(),
    }
    return pd.DataFrame(describe(run) | columns)


def write_messages(output: Path, run: Path, episodes: int) -> None:
    write_table(message_log(load_run(run), episodes), output)
