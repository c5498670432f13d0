"""Teams whose members come from separately trained runs, and the handshake between them."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from isolect.commnet.model import Output, Speech
from isolect.commnet.rollout import act
from isolect.commnet.runs import ANALYSIS, ANCHORS, Run, isolated, load_run, stream
from isolect.commnet.settings import Counts
from isolect.commnet.tables import describe
from isolect.commnet.tasks.base import Environment, make_environment
from isolect.errors import IsolectError
from isolect.tables import write_table

BATCH = 500
ANCHOR_EPISODES = 256
PENALTY = 1e-4  # of the ridge regression, as a share of the messages' mean variance
TEAMS: dict[str, dict[str, Any]] = {
    "strangers": {},
    "strangers_muted": {"muted": True},
    "strangers_handshake": {"translation": "handshake"},
    "strangers_ideal": {"translation": "ideal"},
}

# (exchange within a step, speaker's run, listener's run) -> a map between their messages
Translators = dict[tuple[int, int, int], Callable[[Tensor], Tensor]]


def _own(values: Sequence[Tensor], owners: Tensor) -> Tensor:
    """Of each run's (batch, agents, width), the slots that it owns."""
    return torch.stack(list(values)).take_along_dim(owners[None, ..., None], 0)[0]


def mixed_step(
    runs: Sequence[Run],
    env: Environment,
    states: Sequence[Any],
    owners: Tensor,
    translators: Translators | None = None,
) -> tuple[list[Output], list[list[Speech]]]:
    """Each run's `forward`, hearing from slot (b, j) what runs[owners[b, j]] speaks there.

    A message depends on those before it, so all runs repeat the step, each time with one more
    exchange settled. Returns their outputs, and what each spoke in each exchange.
    """
    settled: list[list[Speech]] = []

    def speak(listener: int, calls: count, fresh: list[Speech], *arguments: Tensor) -> Speech:
        exchange = next(calls)
        if exchange == len(settled):
            fresh.append(runs[listener].net.speak(*arguments))
        if exchange >= len(settled):
            return fresh[-1]  # the rest of this attempt is thrown away
        sent = [
            (translators or {}).get((exchange, speaker, listener), torch.clone)(speech.vectors)
            for speaker, speech in enumerate(settled[exchange])
        ]
        return settled[exchange][listener]._replace(vectors=_own(sent, owners))

    while True:
        outputs: list[Output] = []
        fresh: list[Speech] = []
        for index, run in enumerate(runs):
            net = copy.copy(run.net)
            net.speak = partial(speak, index, count(), fresh)
            outputs.append(act(net, env, run.settings, states[index]))
        if not fresh:
            break
        settled.append(fresh)
    if not settled and runs[0].settings.controller != "independent":
        raise IsolectError(
            "This model's messages cannot be passed between runs: its forward never calls "
            "speak(hidden, alive). Send them through that method, as CommNet does."
        )
    return outputs, settled


def fit_handshake(runs: Sequence[Run], seed: int) -> Translators:
    """Regress each run's messages on each other's, over episodes of random play that all watch.

    Nothing but messages is shared: no weights, no rewards and no trained behaviour.
    """
    settings, rng = runs[0].settings, stream(seed, ANCHORS)
    env = make_environment(settings, settings.batch_size)
    alone = torch.zeros(env.alive.shape, dtype=torch.int64)
    spoken: dict[tuple[int, int], list[Tensor]] = {}
    for _ in range(0, ANCHOR_EPISODES, settings.batch_size):
        states = [None] * len(runs)
        for _ in env.play_randomly(rng):
            for index, run in enumerate(runs):
                (out,), exchanges = mixed_step([run], env, [states[index]], alone)
                states[index] = out.state
                for exchange, (speech,) in enumerate(exchanges):
                    spoken.setdefault((exchange, index), []).append(
                        speech.vectors[torch.tensor(env.alive)]
                    )
    messages = {key: torch.cat(parts) for key, parts in spoken.items()}
    symbols = settings.controller == "discrete"
    return {
        (exchange, a, b): _ridge(messages[exchange, a], messages[exchange, b], symbols)
        for exchange in {exchange for exchange, _ in messages}
        for a, b in permutations(range(len(runs)), 2)
    }


def _ridge(theirs: Tensor, ours: Tensor, symbols: bool) -> Callable[[Tensor], Tensor]:
    centre, offset = theirs.mean(0), ours.mean(0)
    x, y = (theirs - centre).double(), (ours - offset).double()
    moments = x.T @ x
    penalty = (PENALTY * moments.diagonal().mean() + 1e-6) * torch.eye(len(moments))
    weights = torch.linalg.solve(moments + penalty, x.T @ y).float()

    def translate(sent: Tensor) -> Tensor:
        heard = (sent - centre) @ weights + offset
        if symbols:
            return functional.one_hot(heard.argmax(-1), len(offset)).float()
        return heard * sent.any(-1, keepdim=True)  # a shut gate stays shut

    return translate


def score_team(
    runs: Sequence[Run],
    episodes: int,
    seed: int = 0,
    muted: bool = False,
    translation: str | None = None,
) -> float:
    """The mean score of teams in which each slot is filled from one of `runs` at random.

    With `muted`, agents hear only those from their own run. `translation` may be "handshake", or
    "ideal": an agent hears exactly what its own kind would have sent from each slot. What ideal
    teams lose is due to their habits, not their language.
    """
    return measure_team(runs, episodes, seed, muted, translation)["score"]


def measure_team(
    runs: Sequence[Run],
    episodes: int,
    seed: int = 0,
    muted: bool = False,
    translation: str | None = None,
) -> dict[str, float]:
    """`score_team`'s score, with the task's other measures."""
    Counts(episodes=episodes, seed=seed)
    if not runs or any(run.recipe() != runs[0].recipe() for run in runs):
        raise IsolectError("A team needs one or more runs that differ in nothing but their seed.")
    settings = runs[0].settings
    if muted and settings.controller == "fully_connected":
        raise IsolectError("A fully connected network cannot be muted in part. Use muted=False.")
    if translation not in (None, "handshake", "ideal") or (muted and translation):
        raise IsolectError(f"translation={translation!r}: use handshake or ideal, and not muted.")
    for run in runs:
        run.net.eval()
    apart = len(runs) == 1 or translation == "ideal"
    size = settings.batch_size if settings.make_env else BATCH
    env = make_environment(settings, min(episodes, size))
    batches: list[dict[str, np.ndarray]] = []
    with isolated(), torch.no_grad():
        translators = fit_handshake(runs, seed) if translation and not apart else {}
        rng = stream(seed, ANALYSIS)
        while len(batches) * size < episodes:
            env.reset(rng)
            owners, states = torch.randint(len(runs), env.alive.shape), [None] * len(runs)
            env.hearing = (owners[:, None] == owners[..., None]).numpy() if muted else None
            for _ in range(env.horizon):
                if apart:
                    pairs = zip(runs, states, strict=True)
                    outputs = [act(run.net, env, settings, state) for run, state in pairs]
                else:
                    outputs = mixed_step(runs, env, states, owners, translators)[0]
                states = [out.state for out in outputs]
                logits = _own([out.logits for out in outputs], owners).numpy()
                env.step((logits + rng.gumbel(size=logits.shape)).argmax(-1))
                if settings.make_env and not env.running.any():
                    break  # its horizon is only a bound
            batches.append(env.measures())
    return pd.concat(map(pd.DataFrame, batches))[:episodes].mean().to_dict()


def write_teams(output: Path, run: Path, partner: Path, episodes: int, **own: str) -> None:
    """The step that scores a run's agents among their own kind and among its partner's."""
    host, guest = load_run(run, **own), load_run(partner, **own)
    teams = {"familiar": measure_team([host], episodes, host.seed)}
    for team, options in TEAMS.items():
        teams[team] = measure_team([host, guest], episodes, host.seed, **options)
    shared = describe(host) | {"partner_seed": guest.seed, "episodes": episodes}
    write_table(pd.DataFrame([shared | {"team": t} | found for t, found in teams.items()]), output)
