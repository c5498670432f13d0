"""A log of junction episodes, with what each car said."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from isolect.commnet.learner import ANALYSIS, isolated, make_rollout, stream
from isolect.commnet.roads import LAYOUTS
from isolect.commnet.runs import Run, load_run
from isolect.commnet.scores import describe
from isolect.commnet.tasks.junction import BRAKE, COLLISION_COST
from isolect.errors import IsolectError
from isolect.tables import write_table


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
