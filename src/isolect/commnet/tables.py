"""The steps that turn a run into a learning curve, or a log of its messages."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from isolect.commnet.model import CommNet
from isolect.commnet.roads import LAYOUTS
from isolect.commnet.rollout import Rollout
from isolect.commnet.runs import ANALYSIS, Run, isolated, load_run, stream
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.tasks.junction import BRAKE, COLLISION_COST
from isolect.errors import IsolectError
from isolect.evaluation.metrics import principal_plane
from isolect.tables import write_table


def describe(run: Run) -> dict[str, Any]:
    """The columns that say which run a row came from."""
    settings = run.settings
    names = ("task", "module", "training", "optimiser", "returns", "reset_on_join", "batch_size")
    controller = settings.controller + ("" if settings.reach is None else "_local")
    if run.model:
        controller = f"{run.model} {controller}".removesuffix(" commnet")
    rate = None if run.model else run.net.message_rate  # a user's model may send anything
    bits = rate.bits() if rate else None
    return {
        "controller": controller,
        "channel": settings.channel or "",
        **{name: getattr(settings, name) for name in names},
        "budget": settings.env_steps,
        "vision": getattr(make_environment(settings, 1), "vision", 0),
        "bits": np.nan if bits is None else float(bits),
        **({"channel_uses": rate.uses, "snr_db": rate.snr_db} if rate and rate.uses else {}),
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


def write_curve(output: Path, run: Path, **own: str) -> None:
    write_table(curve_table(load_run(run, **own)), output)


def message_log(run: Run, episodes: int) -> pd.DataFrame:
    """One row per car and step: its cell, what it did there, and its last message C h.

    A message, less the mean message, is given by its norm and its first two principal components.
    `crashed` says that the step ended in a shared cell.
    """
    net, settings = run.net.eval(), run.settings
    plain = settings.controller == "commnet" and not settings.channel and isinstance(net, CommNet)
    if settings.task not in LAYOUTS or not plain:
        raise IsolectError("A message log needs a plain CommNet trained on a traffic junction.")
    rollout = Rollout(net, make_environment(settings, episodes), settings)
    with isolated(), torch.no_grad():
        rollout.play(stream(run.seed, ANALYSIS))
    alive = rollout.alive
    spoken = torch.stack([out.messages[-1] for out in rollout.outputs]).numpy()[alive]
    messages = spoken @ net.mix[-1, settings.hidden :].detach().double().numpy()
    messages -= messages.mean(0)  # what all cars always say is only a bias to the listener
    plane, explained = principal_plane(messages)
    first, second = plane.T.astype(np.float32)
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
        "explained": explained.sum(),
    }
    return pd.DataFrame(describe(run) | columns)


def write_messages(output: Path, run: Path, episodes: int) -> None:
    write_table(message_log(load_run(run), episodes), output)
