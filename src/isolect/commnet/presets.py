"""The training method at each scale. Imports neither torch nor NumPy."""

from typing import Any

from isolect.commnet.settings import Function, RunSettings, registration
from isolect.errors import IsolectError
from isolect.settings import suggestion

# What learns most per step. Short, bootstrapped returns of an agent's own put the blame for a
# collision on the last few actions, and the entropy bonus keeps braking from dying out early.
LAPTOP = {
    **{"env_steps": 20_000_000, "batch_size": 64, "optimiser": "adam", "anneal": 0.5, "clip": 10},
    **{"returns": "own", "discount": 0.95, "trace": 0.3, "entropy": 0.1, "baseline_weight": 0.1},
    **{"reset_on_join": True, "init_std": 0.1},
}
SMOKE = dict(env_steps=640, batch_size=8, evaluations=2, curve_episodes=16, final_episodes=16)


def commnet_settings(task: Function, scale: str = "laptop", **changes: Any) -> RunSettings:
    """A task's settings at a scale, with `changes` applied.

    `task` names a built-in one, or is a function (or "module:function") that builds a PettingZoo
    parallel environment.
    """
    if not isinstance(task, str) or ":" in task:
        task, changes = "own", changes | {"make_env": task}
    entry = registration(task, changes.get("make_env"))
    laptop = LAPTOP | entry["laptop"]
    smoke = laptop | SMOKE | entry.get("smoke", {})
    scales = {"smoke": smoke, "laptop": laptop, "paper": entry.get("paper", laptop)}
    if scale not in scales:
        raise IsolectError(f"Unknown scale {scale!r}. {suggestion(scale, scales)}")
    return RunSettings(task=task, **scales[scale] | changes)
