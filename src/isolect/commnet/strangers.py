"""Teams whose members come from separately trained runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from isolect.commnet.learner import ANALYSIS, isolated, stream
from isolect.commnet.model import CommNet, State
from isolect.commnet.runs import Run, load_run
from isolect.commnet.scores import describe
from isolect.commnet.settings import Counts
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError
from isolect.tables import write_table

BATCH = 500


def mixed_step(
    nets: Sequence[CommNet],
    owners: Tensor,
    observations: Tensor,
    state: State | None,
    alive: Tensor,
    joined: Tensor | None = None,
    neighbours: Tensor | None = None,
) -> tuple[Tensor, State]:
    """`CommNet.forward`, with slot (b, j) run by nets[owners[b, j]]. Returns logits and state."""

    def own(values: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(values)).take_along_dim(owners[None, ..., None], 0)[0]

    drive = own([net.encode(observations, alive) for net in nets])
    state = nets[0].begin(drive, state, joined)
    for index in range(nets[0].passes):
        updated = [net.update(index, drive, state) for net in nets]
        state = State(*map(own, zip(*updated, strict=True)))
        if nets[0].speaks_after(index):
            sent = own([net.speak(state.hidden, alive).vectors for net in nets])
            state = state._replace(heard=own([net.hear(sent, alive, neighbours) for net in nets]))
    return own([net.decode(state.hidden) for net in nets])[..., :-1], state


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
            kin = owners[:, None] == owners[..., None] if muted else None
            for _ in range(env.horizon):
                hears = kin
                if settings.reach is not None:
                    near = torch.tensor(env.neighbours(settings.reach))
                    hears = near if kin is None else near & kin
                joined = torch.tensor(env.joined) if settings.reset_on_join else None
                seen, alive = torch.tensor(env.features), torch.tensor(env.alive)
                logits, state = mixed_step(nets, owners, seen, state, alive, joined, hears)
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
