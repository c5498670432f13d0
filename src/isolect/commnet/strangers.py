"""Teams whose members come from separately trained runs."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from isolect.commnet.model import CommNet, Speech, State
from isolect.commnet.runs import ANALYSIS, Run, isolated, load_run, observe, stream
from isolect.commnet.settings import Counts
from isolect.commnet.tables import describe
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError
from isolect.tables import write_table

BATCH = 500


def mixed_team(nets: Sequence[CommNet], owners: Tensor) -> CommNet:
    """A network in which each stage of `forward` runs slot (b, j) with nets[owners[b, j]]."""

    def each_in_its_slots(stage: str, *arguments: Any) -> Any:
        return _own([getattr(net, stage)(*arguments) for net in nets], owners)

    team = copy.copy(nets[0])
    for stage in ("encode", "update", "speak", "hear", "decode"):
        setattr(team, stage, partial(each_in_its_slots, stage))
    return team


def _own(results: Sequence[Any], owners: Tensor) -> Any:
    """Each slot's part of its owner's result. What is not (batch, agents, width) is the first's."""
    if isinstance(first := results[0], State | Speech):
        return first._make(_own(parts, owners) for parts in zip(*results, strict=True))
    if first.ndim < 3:
        return first
    return torch.stack(list(results)).take_along_dim(owners[None, ..., None], 0)[0]


def score_team(runs: Sequence[Run], episodes: int, seed: int = 0, muted: bool = False) -> float:
    """The mean score of teams in which each slot is filled from one of `runs` at random.

    With `muted`, agents hear only those from their own run.
    """
    Counts(episodes=episodes, seed=seed)
    if not runs or any(run.settings != runs[0].settings for run in runs):
        raise IsolectError("A team needs one or more runs that differ in nothing but their seed.")
    settings, nets = runs[0].settings, [run.net.eval() for run in runs]
    if muted and settings.controller == "fully_connected":
        raise IsolectError("A fully connected network cannot be muted in part. Use muted=False.")
    env = make_environment(settings, min(episodes, BATCH))
    scores: list[float] = []
    with isolated(), torch.no_grad():
        rng = stream(seed, ANALYSIS)
        while len(scores) < episodes:
            env.reset(rng)
            owners, state = torch.randint(len(nets), env.alive.shape), None
            team = mixed_team(nets, owners)
            for _ in range(env.horizon):
                seen, masks = observe(env, settings)
                if muted:
                    kin = owners[:, None] == owners[..., None]
                    masks["neighbours"] = kin & masks.get("neighbours", True)
                logits, _, state, *_ = team(seen, state, **masks)
                env.step((logits.numpy() + rng.gumbel(size=logits.shape)).argmax(-1))
            scores.extend(env.scores())
    return float(np.mean(scores[:episodes]))


def write_teams(output: Path, run: Path, partner: Path, episodes: int) -> None:
    """The step that scores a run's agents among their own kind and among its partner's."""
    host, guest = load_run(run), load_run(partner)
    teams = {
        "familiar": score_team([host], episodes, host.seed),
        "strangers": score_team([host, guest], episodes, host.seed),
        "strangers_muted": score_team([host, guest], episodes, host.seed, muted=True),
    }
    shared = describe(host) | {"partner_seed": guest.seed, "episodes": episodes}
    rows = [shared | {"team": team, "score": score} for team, score in teams.items()]
    write_table(pd.DataFrame(rows), output)
