"""A trained team with its settings and learning curve, and its file."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from isolect.commnet.learner import build_network
from isolect.commnet.model import CommNet
from isolect.commnet.settings import RunSettings
from isolect.storage import PathLike, read_arrays, write_arrays

KIND = "commnet run"


@dataclass
class Run:
    net: CommNet
    settings: RunSettings
    seed: int
    curve: list[dict[str, Any]]  # env_steps and what `evaluate` returns; the last is the result


def weights(net: CommNet) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy() for name, value in net.state_dict().items()}


def set_weights(net: CommNet, arrays: dict[str, np.ndarray]) -> None:
    net.load_state_dict({name: torch.tensor(arrays[name]) for name in net.state_dict()})


def save_run(run: Run, path: PathLike) -> None:
    facts = {"settings": asdict(run.settings), "seed": run.seed, "curve": run.curve}
    write_arrays(path, KIND, weights(run.net), facts)


def load_run(path: PathLike) -> Run:
    arrays, facts = read_arrays(path, KIND)
    settings = RunSettings(**facts["settings"])
    net = build_network(settings, facts["seed"])
    set_weights(net, arrays)
    return Run(net.eval(), settings, facts["seed"], facts["curve"])
