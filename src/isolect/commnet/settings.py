"""What a CommNet run is made from. Imports neither torch nor NumPy, so plans can check it."""

import pkgutil
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from isolect.commnet.tasks.registry import OWN_TASK, TASKS
from isolect.errors import IsolectError
from isolect.settings import Count, Positive, Share, Weight, Whole, checked, suggestion


def _rising(ramp: tuple[float, float]) -> tuple[float, float]:
    if ramp[1] < ramp[0]:
        raise ValueError("give (start, end) with an end no lower than the start")
    return ramp


Function = Callable[..., Any] | str  # a user's, perhaps as "module:function"
Rising = AfterValidator(_rising)
TeamSize = Annotated[Count, Field(le=100)]
Chance = Annotated[Share, Field(ge=0.01)]


@checked
class Counts:
    """Checks the whole numbers that are given beside the settings."""

    inputs: Count = 1
    actions: Count = 1
    agents: Count | None = None
    episodes: Count = 1
    seed: Whole = 0


@checked
class NetworkSettings:
    """The keyword arguments of `CommNet`, which documents them."""

    controller: Literal[
        "commnet", "tarmac", "ic3net", "independent", "fully_connected", "discrete"
    ] = "commnet"
    module: Literal["mlp", "rnn", "lstm", "gru"] = "mlp"
    hidden: Count = 50
    rounds: Count = 2
    skip: bool = True
    share_weights: bool = False
    activation: Literal["tanh", "relu"] = "tanh"
    channel: str | None = None
    message_dim: Count = 16
    codebook_size: Count = 16
    key_dim: Count = 16
    symbols: Count = 10
    init_std: Weight = 0.2

    def __post_init__(self) -> None:
        if self.channel is not None and self.controller not in ("commnet", "tarmac", "ic3net"):
            raise IsolectError(
                f"The {self.controller} controller has no use for channel={self.channel!r}. "
                "Use commnet, tarmac or ic3net, or leave the channel out."
            )


def load_function(function: Any) -> Callable[..., Any]:
    try:
        found = pkgutil.resolve_name(function) if isinstance(function, str) else function
    except (ImportError, AttributeError, ValueError) as error:
        raise IsolectError(
            f'Cannot load {function!r} ({error}). Give "module:function".'
        ) from error
    if not callable(found):
        raise IsolectError(f"{function!r} is not a function. Give the one that builds it.")
    return found


def name_of(function: Any) -> str | None:
    if function is None or isinstance(function, str):
        return function
    if isinstance(function, partial):
        return f"{name_of(function.func)} with {function.args} and {function.keywords}"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def registration(task: str, make_env: Any = None) -> dict[str, Any]:
    if make_env is not None:
        if task in TASKS:
            raise IsolectError(f"{task} is a built-in task. Give yours another name.")
        return OWN_TASK
    if task not in TASKS:
        raise IsolectError(f"Unknown task {task!r}. {suggestion(task, TASKS)}")
    return TASKS[task]


@checked
class TaskSettings:
    """Ramps are (start, end) of the curriculum; None takes the task's published value."""

    task: str
    agents: Annotated[tuple[TeamSize, TeamSize], Rising] | None = None
    arrival: Annotated[tuple[Chance, Chance], Rising] | None = None  # per entry and step
    vision: Annotated[Whole, Field(le=17)] | None = None  # cells in each direction: 1 is 3 x 3
    reach: Whole | None = None  # hear only agents within this Chebyshev distance
    pay_hits: bool = False  # combat: pay for each hit as it lands, to the agent that fired
    brake_cost: Weight | None = None  # junction: pay this for each brake, and nothing for age
    standing_blame: Share = 1.0  # junction: what a standing car pays of a collision's cost
    make_env: Any = None  # a `Function` that builds a user's PettingZoo parallel environment
    horizon: Count | None = None  # at which its episodes are cut off

    @property
    def entry(self) -> dict[str, Any]:
        return registration(self.task, self.make_env)

    def __post_init__(self) -> None:
        options = self.entry["options"]
        for field in fields(TaskSettings)[1:]:
            if field.name not in options and getattr(self, field.name) != field.default:
                raise IsolectError(f"{self.task} has no use for {field.name}. Leave it out.")
        if self.agents and self.agents[0] != self.agents[1] and "arrival" not in options:
            raise IsolectError(f"No agents arrive in {self.task}: give agents as (n, n).")


@checked
class RunSettings(NetworkSettings, TaskSettings):
    """One training run. The defaults are the published method for the medium junction."""

    training: Literal["reinforce", "supervised"] = "reinforce"
    env_steps: Count = 345_600_000
    batch_size: Count = 288  # episodes per update
    curriculum: Annotated[tuple[Share, Share], Rising] = (1 / 3, 2 / 3)  # the ramps' span
    reset_on_join: bool = False  # True: a new car starts afresh, so idle slots are skipped
    returns: Literal["team", "own"] = "team"
    discount: Share = 1.0
    trace: Share = 1.0  # lambda: below 1, returns lean on the next step's baseline
    normalise: bool = False  # bring observations, rewards and advantages to unit size
    baseline_weight: Weight = 0.03
    entropy: Weight = 0.0  # weight of an entropy bonus, which falls linearly to zero
    optimiser: Literal["rmsprop", "adam"] = "rmsprop"
    learning_rate: Weight = 0.003
    anneal: Share = 0.0  # closing share of the run in which the rate falls linearly to zero
    clip: Positive | None = None  # largest gradient norm
    evaluations: Count = 20
    curve_episodes: Count = 1000
    final_episodes: Count = 20_000

    def __post_init__(self) -> None:
        NetworkSettings.__post_init__(self)
        TaskSettings.__post_init__(self)
        if self.reach is not None and self.controller in ("independent", "fully_connected"):
            raise IsolectError(f"The {self.controller} controller takes no reach. Leave it out.")
        if self.normalise and self.batch_size < 4:
            raise IsolectError(
                "normalise compares a batch's episodes. Use a batch_size of 4 or more."
            )
        if self.training == "supervised" and self.controller in ("discrete", "ic3net"):
            raise IsolectError("Sampled messages have no labels. Use training='reinforce'.")

    def network(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(NetworkSettings)}
