"""A team with its settings and learning curve: how it is seeded, built, saved and loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from isolect.commnet.model import CommNet
from isolect.commnet.settings import Function, RunSettings, load_function, name_of
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError
from isolect.storage import PathLike
from isolect.training.resuming import Arrays, ResumeFile, restore

KIND = "commnet run"
# Separate streams, so that no scored episode was trained on.
WEIGHTS, TRAINING, EVALUATION, ANALYSIS, ANCHORS = range(5)


@dataclass
class Run:
    net: Any  # a CommNet, or a module with its call
    settings: RunSettings
    seed: int
    curve: list[dict[str, Any]]  # env_steps and each evaluation's means; the last is the result
    model: str | None = None  # the name of `build_model`, if one was given

    def recipe(self) -> dict[str, Any]:
        """All that it was made from but its seed. A user's functions appear by name."""
        named = replace(self.settings, make_env=name_of(self.settings.make_env))
        return {"settings": vars(named), "model": self.model}

    def facts(self) -> dict[str, Any]:
        return self.recipe() | {"seed": self.seed, "curve": self.curve}

    def restore(self, path: PathLike, arrays: Arrays, optimiser: Any = None) -> None:
        try:
            fits = not restore(arrays, self.net, optimiser)
        except KeyError, RuntimeError:
            fits = False
        if not fits:
            raise IsolectError(
                f"The weights in {path} do not fit this network. Give the task, model and "
                "channel with which they were trained."
            )


@contextmanager
def isolated() -> Iterator[None]:
    """Keep the caller's autocast out, and restore torch's global seed afterwards."""
    with torch.random.fork_rng(devices=[]), torch.autocast("cpu", enabled=False):
        yield


def stream(*key: int) -> np.random.Generator:
    """The generator for `key`. It seeds torch's too, so call it inside `isolated`."""
    rng = np.random.default_rng(key)
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    return rng


def untrained_run(settings: RunSettings, seed: int, build_model: Function | None = None) -> Run:
    env, build = make_environment(settings, 1), load_function(build_model or CommNet)
    with isolated():
        stream(seed, WEIGHTS)
        net = build(env.inputs, env.actions, agents=env.alive.shape[1], **settings.network())
    learned = [p for p in net.parameters() if p.requires_grad] if hasattr(net, "eval") else []
    if not learned or not all(parameter.is_cpu for parameter in learned):
        raise IsolectError(
            f"build_model returned {type(net).__name__}. Return a torch module on the CPU, with "
            "parameters to train."
        )
    if settings.normalise and (scales := env.observation_scales(np.random.default_rng(0))):
        for name, values in zip(("observation_mean", "observation_spread"), scales, strict=True):
            net.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        net.register_forward_pre_hook(_standardise)
    return Run(net.eval(), settings, seed, [], name_of(build_model))


def _standardise(net: Any, arguments: tuple) -> tuple:
    """asinh leaves usual values nearly as they are, and tames those that random play never saw."""
    return ((arguments[0] - net.observation_mean) / net.observation_spread).asinh(), *arguments[1:]


def save_run(run: Run, path: PathLike) -> None:
    ResumeFile(path, KIND).save(run.facts(), run.net)


def load_run(
    path: PathLike, make_env: Function | None = None, build_model: Function | None = None
) -> Run:
    """Give again the functions that it was trained with: a file never makes code run."""
    arrays, facts = ResumeFile(path, KIND).read()
    used = {"make_env": facts["settings"].get("make_env"), "build_model": facts.get("model")}
    for (keyword, name), given in zip(used.items(), (make_env, build_model), strict=True):
        if name and not given:
            raise IsolectError(f"{path} was trained with {name}. Give that as {keyword}=.")
    settings = RunSettings(**facts["settings"] | {"make_env": make_env})
    run = untrained_run(settings, facts["seed"], build_model)
    run.restore(path, arrays)
    return replace(run, curve=facts["curve"])
