"""What every task offers a trainer."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from isolect.commnet.settings import TaskSettings
from isolect.errors import IsolectError


class Environment(ABC):
    """A batch of episodes. Arrays are (episodes, slots, ...) and are overwritten by each step."""

    inputs: int  # features that an observation can hold
    actions: int
    horizon: int  # the most steps in an episode
    name: str | None = None  # of a user's environment
    allowed: np.ndarray | None = None  # (episodes, slots, actions), where not all are
    hearing: np.ndarray | None = None  # (episodes, listener, speaker), where not all may hear all
    shares_rewards = False  # True: no reward is any one agent's own

    def __init__(self, episodes: int, slots: int, most_features: int):
        shape = (episodes, slots)
        self.alive = np.zeros(shape, np.bool_)  # who acts in the coming step
        self.joined = np.zeros(shape, np.bool_)  # who is new in it
        self.running = np.ones(episodes, np.bool_)  # false once the rules, not a cut-off, end it
        self.positions = np.zeros((*shape, 2), np.int64)  # row, column
        # The features that equal one, padded with -1; or else floats, `inputs` of them.
        self.features: np.ndarray = np.full((*shape, most_features), -1, np.int32)
        self.rewards = np.zeros(shape, np.float32)  # of the last step

    @abstractmethod
    def reset(self, rng: np.random.Generator, difficulty: float = 1.0) -> None:
        """Start new episodes, at a point from 0 to 1 on the curriculum."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> None:
        """Act. Absent agents' actions are ignored."""

    @abstractmethod
    def scores(self) -> np.ndarray:
        """The published metric of each finished episode."""

    def labels(self) -> np.ndarray:
        """The right actions, where a task has them."""
        raise IsolectError("This task has no labels. Use training='reinforce'.")

    def measures(self) -> dict[str, np.ndarray]:
        """Each finished episode's score, and what must be read beside it."""
        return {"score": self.scores()}

    def observations(self) -> np.ndarray:
        """The features as floats (episodes, slots, inputs)."""
        dense = np.zeros((*self.alive.shape, self.inputs + 1), np.float32)  # -1 hits the spare
        np.put_along_axis(dense, self.features, self.alive[..., None], axis=2)
        return dense[..., :-1]

    def observation_scales(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
        """Each feature's mean and spread, (slots, inputs), unless all are zeros and ones."""
        return None

    def play_randomly(self, rng: np.random.Generator) -> Iterator[None]:
        """Play new episodes, pausing before each step."""
        self.reset(rng)
        for _ in range(self.horizon):
            if not self.running.any():
                return
            yield
            allowed = True if self.allowed is None else self.allowed
            self.step((rng.random((*self.alive.shape, self.actions)) * allowed).argmax(-1))

    def neighbours(self, reach: int | None) -> np.ndarray:
        """(episodes, slots, slots): who may hear whom, within Chebyshev distance `reach`."""
        hears = np.array(True) if self.hearing is None else self.hearing
        if reach is not None:
            for axis in self.positions.astype(np.int8).transpose(2, 0, 1):
                hears = hears & (abs(axis[:, None] - axis[..., None]) <= reach)
        return hears


def make_environment(settings: TaskSettings, episodes: int) -> Environment:
    return pkgutil.resolve_name(settings.entry["environment"])(settings, episodes)
