"""A trained team with its settings and learning curve, and its file."""

from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isolect.commnet.model import CommNet
from isolect.commnet.settings import RunSettings
from isolect.commnet.tasks.base import Environment, make_environment
from isolect.storage import PathLike
from isolect.training.resuming import ResumeFile, restore

KIND = "commnet run"
# Separate streams, so that no scored episode was trained on.
WEIGHTS, TRAINING, EVALUATION, ANALYSIS = range(4)


@dataclass
class Run:
    net: CommNet
    settings: RunSettings
    seed: int
    curve: list[dict[str, Any]]  # env_steps and what `evaluate` returns; the last is the result

    def facts(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "seed": self.seed, "curve": self.curve}


def isolated() -> AbstractContextManager[None]:
    """Restore torch's global seed afterwards."""
    return torch.random.fork_rng(devices=[])


def stream(*key: int) -> np.random.Generator:
    """The generator for `key`. It seeds torch's too, so call it inside `isolated`."""
    rng = np.random.default_rng(key)
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    return rng


def build_network(settings: RunSettings, seed: int) -> CommNet:
    env = make_environment(settings, 1)
    with isolated():
        stream(seed, WEIGHTS)
        return CommNet(env.inputs, env.actions, agents=env.alive.shape[1], **settings.network())


def observe(env: Environment, settings: RunSettings) -> tuple[Tensor, dict[str, Tensor]]:
    """The observations and keyword arguments for a network's next call."""
    masks = {"alive": torch.tensor(env.alive)}
    if settings.reset_on_join:
        masks["joined"] = torch.tensor(env.joined)
    if settings.reach is not None:
        masks["neighbours"] = torch.tensor(env.neighbours(settings.reach))
    return torch.tensor(env.features), masks


def save_run(run: Run, path: PathLike) -> None:
    ResumeFile(path, KIND).save(run.facts(), run.net)


def load_run(path: PathLike) -> Run:
    arrays, facts = ResumeFile(path, KIND).read()
    settings = RunSettings(**facts["settings"])
    net = build_network(settings, facts["seed"])
    restore(arrays, net)
    return Run(net.eval(), settings, facts["seed"], facts["curve"])
