"""What a CommNet run is made from. Imports neither torch nor NumPy, so plans can check it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from isolect.errors import IsolectError

TASKS = ("levers", "traffic_easy", "traffic_medium", "traffic_hard", "combat")
CONTROLLERS = ("commnet", "independent", "fully_connected", "discrete")
MODULES = ("mlp", "rnn", "lstm", "gru")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise IsolectError(f"{name}={value!r}: use one of {', '.join(choices)}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise IsolectError(f"{name}={value!r}: use a whole number, {least} or more.")


def check_range(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not (isinstance(value, int | float) and low <= value <= high and math.isfinite(value)):
        allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise IsolectError(f"{name}={value!r}: use a number, {allowed}.")


def check_ramp(name: str, ramp: Any, low: float, high: float = math.inf) -> None:
    if not isinstance(ramp, tuple | list) or len(ramp) != 2:
        raise IsolectError(f"{name}={ramp!r}: give two numbers, (start, end).")
    for value in ramp:
        check_range(name, value, low, high)
    if ramp[1] < ramp[0]:
        raise IsolectError(
            f"{name}={tuple(ramp)} ends below its own minimum of {ramp[0]}. "
            "Give (start, end) with an end no lower than the start."
        )


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The keyword arguments of `CommNet`, which documents them."""

    controller: str = "commnet"
    module: str = "mlp"
    hidden: int = 50
    rounds: int = 2
    skip: bool = True
    share_weights: bool = False
    activation: str = "tanh"
    channel: str | None = None
    message_dim: int = 16
    codebook_size: int = 16
    symbols: int = 10
    init_std: float = 0.2

    def __post_init__(self) -> None:
        check_choice("controller", self.controller, CONTROLLERS)
        check_choice("module", self.module, MODULES)
        check_choice("activation", self.activation, ("tanh", "relu"))
        for name in ("hidden", "rounds", "message_dim", "codebook_size", "symbols"):
            check_count(name, getattr(self, name))
        check_range("init_std", self.init_std, 0)
        if self.channel is not None and self.controller != "commnet":
            raise IsolectError(
                f"The {self.controller} controller has no use for channel={self.channel!r}. "
                "Use controller='commnet', or leave the channel out."
            )


@dataclass(frozen=True, kw_only=True)
class GameSettings:
    """A task. Ramps are (start, end) of the curriculum; None takes the task's published value."""

    task: str
    agents: tuple[int, int] | None = None
    arrival: tuple[float, float] | None = None  # probability per entry and step
    vision: int | None = None  # cells seen in each direction: 1 is 3 x 3
    pay_hits: bool = False  # combat: pay for each hit as it lands, to the agent that fired

    def __post_init__(self) -> None:
        check_choice("task", self.task, TASKS)
        junction = self.task.startswith("traffic")
        if self.agents is not None:
            check_ramp("agents", self.agents, 2 if self.task == "levers" else 1, 100)
            for count in self.agents:
                check_count("agents", count)
            if not junction and self.agents[0] != self.agents[1]:
                raise IsolectError(f"{self.task} has no curriculum: give agents as (n, n).")
        if self.arrival is not None:
            if not junction:
                raise IsolectError(f"Nothing arrives in {self.task}: leave arrival out.")
            check_ramp("arrival", self.arrival, 0.01, 1)
        if self.pay_hits and self.task != "combat":
            raise IsolectError(f"Nobody is hit in {self.task}: leave pay_hits out.")
        if self.vision is not None:
            if self.task == "levers":
                raise IsolectError("There is nothing to see in levers: leave vision out.")
            check_count("vision", self.vision, 0)
            check_range("vision", self.vision, 0, 17)


@dataclass(frozen=True, kw_only=True)
class RunSettings(NetworkSettings, GameSettings):
    """One training run. The defaults are the published method for the medium junction."""

    training: str = "reinforce"
    env_steps: int = 345_600_000
    batch_size: int = 288  # episodes per update
    curriculum: tuple[float, float] = (1 / 3, 2 / 3)  # the ramps' span, as shares of the run
    reach: int | None = None  # hear only agents within this Chebyshev distance
    reset_on_join: bool = False  # True: a new car starts afresh, so idle slots are skipped
    returns: str = "team"
    discount: float = 1.0
    trace: float = 1.0  # lambda: below 1, returns lean on the next step's baseline
    baseline_weight: float = 0.03
    entropy: float = 0.0  # weight of an entropy bonus, which falls linearly to zero
    optimiser: str = "rmsprop"
    learning_rate: float = 0.003
    anneal: float = 0.0  # closing share of the run in which the rate falls linearly to zero
    clip: float | None = None  # largest gradient norm
    evaluations: int = 20
    curve_episodes: int = 1000
    final_episodes: int = 20_000

    def __post_init__(self) -> None:
        NetworkSettings.__post_init__(self)
        GameSettings.__post_init__(self)
        check_choice("training", self.training, ("reinforce", "supervised"))
        check_choice("returns", self.returns, ("team", "own"))
        check_choice("optimiser", self.optimiser, ("rmsprop", "adam"))
        for name in ("env_steps", "batch_size", "evaluations", "curve_episodes", "final_episodes"):
            check_count(name, getattr(self, name))
        for name in ("discount", "trace", "anneal"):
            check_range(name, getattr(self, name), 0, 1)
        for name in ("baseline_weight", "entropy", "learning_rate"):
            check_range(name, getattr(self, name), 0)
        check_ramp("curriculum", self.curriculum, 0, 1)
        if self.clip is not None:
            check_range("clip", self.clip, 1e-9)
        if self.reach is not None:
            check_count("reach", self.reach, 0)
            if self.task == "levers" or self.controller in ("independent", "fully_connected"):
                raise IsolectError(
                    "reach needs a task on a grid and a commnet or discrete controller. "
                    "Leave it out."
                )
        if self.training == "supervised" and (
            self.task != "levers" or self.controller == "discrete"
        ):
            raise IsolectError(
                "Only levers has labels, and discrete symbols have none. Use training='reinforce'."
            )
        if self.task == "levers" and self.module != "mlp":
            raise IsolectError(
                "A levers episode ends before a recurrent module's first message arrives. "
                "Use module='mlp'."
            )
        if self.task == "combat" and self.returns == "own" and not self.pay_hits:
            raise IsolectError("Combat rewards only the team. Use returns='team' or pay_hits=True.")
        for name in ("agents", "arrival", "curriculum"):  # JSON and YAML give lists
            if (ramp := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(ramp))

    def network(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(NetworkSettings)}
