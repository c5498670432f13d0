"""Each task's settings at the three scales. Imports neither torch nor NumPy."""

from dataclasses import fields
from typing import Any

from isolect.commnet.settings import TASKS, RunSettings, check_choice

# The released code's method and budgets. Its lever network and optimiser are not reproduced.
PAPER: dict[str, dict[str, Any]] = {
    "levers": {
        "env_steps": 3_200_000,
        "batch_size": 64,
        "hidden": 128,
        "activation": "relu",
        "init_std": 0.1,
        "optimiser": "adam",
        "learning_rate": 0.001,
    },
    "traffic_easy": {"env_steps": 28_800_000, "curriculum": (0.2, 0.8)},
    "traffic_medium": {"module": "lstm"},
    "traffic_hard": {"module": "rnn"},
    "combat": {"module": "lstm", "learning_rate": 0.001},
}

# What learns most per step. Short, bootstrapped returns of a car's own put the blame for a
# collision on the last few actions, and the entropy bonus keeps braking from dying out early.
_FAST = {"optimiser": "adam", "anneal": 0.5, "reset_on_join": True, "init_std": 0.1, "clip": 10.0}
_JUNCTION = _FAST | {
    "returns": "own",
    "discount": 0.85,
    "trace": 0.3,
    "entropy": 0.1,
    "baseline_weight": 0.1,
    "batch_size": 64,
}
LAPTOP: dict[str, dict[str, Any]] = {
    "levers": _FAST
    | {
        "env_steps": 2_500_000,
        "batch_size": 256,
        "hidden": 48,
        "activation": "relu",
        "init_std": 0.2,
        "returns": "own",
        "entropy": 0.03,
        "baseline_weight": 0.5,
        "learning_rate": 0.006,
        "anneal": 1.0,
    },
    "traffic_easy": _JUNCTION
    | {
        "env_steps": 4_000_000,
        "curriculum": (0.0, 0.2),
        "discount": 0.95,
        "entropy": 0.3,
        "anneal": 0.3,
    },
    "traffic_medium": _JUNCTION
    | {
        "module": "lstm",
        "env_steps": 70_000_000,
        "curriculum": (0.0, 0.02),
        "learning_rate": 0.002,
        "anneal": 1.0,
    },
    "traffic_hard": _JUNCTION
    | {"module": "rnn", "env_steps": 20_000_000, "curriculum": (0.0, 0.1), "discount": 0.9},
    "combat": _FAST
    | {
        "module": "lstm",
        "env_steps": 20_000_000,
        "batch_size": 64,
        "pay_hits": True,
        "returns": "own",
        "discount": 0.95,
        "trace": 0.5,
        "entropy": 0.02,
        "baseline_weight": 0.5,
        "learning_rate": 0.005,
    },
}
_SMOKE = {"batch_size": 8, "evaluations": 2, "curve_episodes": 16, "final_episodes": 16}
SMOKE = {
    task: settings | _SMOKE | {"env_steps": 32 if task == "levers" else 640}
    for task, settings in LAPTOP.items()
}
SCALES = {"smoke": SMOKE, "laptop": LAPTOP, "paper": PAPER}


def commnet_settings(task: str, scale: str = "laptop", **changes: Any) -> RunSettings:
    """A task's settings at a scale, with `changes` applied."""
    check_choice("task", task, TASKS)
    check_choice("scale", scale, SCALES)
    for name in changes:
        check_choice("setting", name, [field.name for field in fields(RunSettings)])
    return RunSettings(task=task, **SCALES[scale][task] | changes)
