"""A whole run: updates, evaluations, checkpoints and progress."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from isolect.commnet.learner import EVALUATION, Learner, evaluate, isolated
from isolect.commnet.runs import Run, save_run, set_weights, weights
from isolect.commnet.settings import Counts, RunSettings
from isolect.errors import IsolectError
from isolect.storage import PathLike, read_arrays, write_arrays

KIND = "commnet checkpoint"
CHECKPOINT_SECONDS = 20


def train_commnet(
    settings: RunSettings, seed: int = 0, checkpoint: PathLike | None = None, progress: bool = True
) -> Run:
    """Train a team. With a `checkpoint` file, a stopped run resumes to the very same result."""
    learner = Learner(settings, Counts(seed=seed).seed)
    curve = _resume(learner, checkpoint) if checkpoint and Path(checkpoint).exists() else []
    saved = time.monotonic()
    name, budget = f"{settings.task} {settings.channel or settings.controller}", settings.env_steps
    look = {"unit": " steps", "unit_scale": True, "mininterval": 1, "disable": not progress}
    with isolated(), tqdm(desc=name, total=budget, initial=learner.env_steps, **look) as bar:
        due = 0
        while True:
            if curve:
                due = curve[-1]["env_steps"] * settings.evaluations // budget + 1
            if due > settings.evaluations:
                break
            while learner.env_steps * settings.evaluations < due * budget:
                learner.update()
                bar.update(min(learner.env_steps, budget) - bar.n)
                if checkpoint and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                    _save(learner, curve, checkpoint)
                    saved = time.monotonic()
            final = learner.env_steps >= budget
            episodes = settings.final_episodes if final else settings.curve_episodes
            scores = evaluate(learner.net, settings, episodes, seed, EVALUATION, len(curve))
            curve.append({"env_steps": learner.env_steps, **scores})
            bar.set_postfix(score=scores["score"], refresh=False)
    if checkpoint:
        _save(learner, curve, checkpoint)
    return Run(learner.net.eval(), settings, learner.seed, curve)


def train_run(output: Path, settings: dict[str, Any], seed: int) -> None:
    """The workflow's step."""
    checkpoint = output.parent / "partial" / output.name
    save_run(train_commnet(RunSettings(**settings), seed, checkpoint), output)
    checkpoint.unlink()


def _save(learner: Learner, curve: list[dict[str, Any]], path: PathLike) -> None:
    moments = {
        f"optimiser/{index}/{name}": value.numpy()
        for index, state in learner.optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }
    facts = {"settings": asdict(learner.settings), "seed": learner.seed, "curve": curve}
    counters = {"updates": learner.updates, "env_steps": learner.env_steps}
    write_arrays(path, KIND, weights(learner.net) | moments, facts | counters)


def _resume(learner: Learner, path: PathLike) -> list[dict[str, Any]]:
    arrays, facts = read_arrays(path, KIND)
    if (RunSettings(**facts["settings"]), facts["seed"]) != (learner.settings, learner.seed):
        raise IsolectError(
            f"{path} belongs to a run with other settings or another seed. "
            "Choose another checkpoint file, or delete this one to start again."
        )
    set_weights(learner.net, arrays)
    stored = learner.optimiser.state_dict()
    for key, value in arrays.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            stored["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    learner.optimiser.load_state_dict(stored)
    learner.updates, learner.env_steps = facts["updates"], facts["env_steps"]
    return facts["curve"]
