"""The built-in tasks. Keys leave registries out, so this holds only the table."""

JUNCTION_OPTIONS = ("agents", "arrival", "vision", "reach", "brake_cost", "standing_blame")

# Each has its `Environment`, its title, the `TaskSettings` that it takes, its metric, and what it
# changes in each scale's method (see presets.py).
TASKS: dict[str, dict] = {
    "levers": {
        "environment": "isolect.commnet.tasks.levers:Levers",
        "title": "lever pulling",
        "options": ("agents",),
        "metric": "score",
        "paper": {"env_steps": 51_200_000, "batch_size": 512, "hidden": 128, "activation": "relu",
                  "init_std": 0.1, "optimiser": "adam", "learning_rate": 0.001},
        "laptop": {"env_steps": 2_500_000, "batch_size": 256, "hidden": 48, "activation": "relu",
                   "init_std": 0.2, "discount": 1.0, "trace": 1.0, "entropy": 0.03,
                   "baseline_weight": 0.5, "learning_rate": 0.006, "anneal": 1.0},
        "smoke": {"env_steps": 32},
    },
    "traffic_easy": {
        "environment": "isolect.commnet.tasks.junction:Junction",
        "title": "easy junction",
        "options": JUNCTION_OPTIONS,
        "metric": "failure rate",
        "paper": {"env_steps": 28_800_000, "curriculum": (0.2, 0.8)},
        "laptop": {"env_steps": 4_000_000, "curriculum": (0.0, 0.2), "entropy": 0.3, "anneal": 0.3},
    },
    "traffic_medium": {
        "environment": "isolect.commnet.tasks.junction:Junction",
        "title": "medium junction",
        "options": JUNCTION_OPTIONS,
        "metric": "failure rate",
        "paper": {"module": "lstm"},
        "laptop": {"module": "lstm", "env_steps": 70_000_000, "curriculum": (0.0, 0.02),
                   "discount": 0.85, "learning_rate": 0.002, "anneal": 1.0},
    },
    "traffic_hard": {
        "environment": "isolect.commnet.tasks.junction:Junction",
        "title": "hard junction",
        "options": JUNCTION_OPTIONS,
        "metric": "failure rate",
        "paper": {"module": "rnn"},
        # Under a discount, the cost of age comes too late to stop cars from parking for good.
        "laptop": {"module": "rnn", "hidden": 64, "env_steps": 12_000_000,
                   "curriculum": (0.0, 0.15), "brake_cost": 0.07, "standing_blame": 0.18,
                   "discount": 0.8, "entropy": 0.035, "learning_rate": 0.002, "anneal": 1.0},
    },
    "combat": {
        "environment": "isolect.commnet.tasks.combat:Combat",
        "title": "combat",
        "options": ("agents", "vision", "reach", "pay_hits"),
        "metric": "win rate",
        "paper": {"module": "lstm", "learning_rate": 0.001},
        "laptop": {"module": "lstm", "pay_hits": True, "trace": 0.5, "entropy": 0.02,
                   "baseline_weight": 0.5, "learning_rate": 0.005},
    },
}  # fmt: skip

# Any PettingZoo parallel environment. Nothing is published for it, so `paper` is `laptop`.
OWN_TASK: dict = {
    "environment": "isolect.commnet.tasks.own:OwnTask",
    "options": ("make_env", "horizon"),
    "metric": "mean return",
    "laptop": {"env_steps": 200_000, "batch_size": 16, "hidden": 64, "returns": "team",
               "normalise": True, "discount": 0.9, "trace": 1.0, "baseline_weight": 0.5,
               "init_std": 0.15, "anneal": 0.7,
               "evaluations": 10, "curve_episodes": 64, "final_episodes": 512},
}  # fmt: skip
