"""What every task offers a trainer."""

import pkgutil
from abc import ABC, abstractmethod

import numpy as np

from isolect.commnet.settings import TaskSettings, registration
from isolect.errors import IsolectError


class Environment(ABC):
    """A batch of episodes. Arrays are (episodes, slots, ...) and are overwritten by each step."""

    inputs: int  # features that an observation can hold
    actions: int
    horizon: int  # the most steps in an episode
    shares_rewards = False  # True: no reward is any one agent's own

    def __init__(self, episodes: int, slots: int, most_features: int):
        shape = (episodes, slots)
        self.alive = np.zeros(shape, np.bool_)  # who acts in the coming step
        self.joined = np.zeros(shape, np.bool_)  # who is new in it
        self.running = np.ones(episodes, np.bool_)  # false once the rules, not a cut-off, end it
        self.positions = np.zeros((*shape, 2), np.int64)  # row, column
        self.features = np.full((*shape, most_features), -1, np.int32)  # padded with -1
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

    def neighbours(self, reach: int) -> np.ndarray:
        """(episodes, slots, slots): who is within Chebyshev distance `reach` of whom."""
        rows, columns = self.positions.astype(np.int8).transpose(2, 0, 1)
        return (abs(rows[:, None] - rows[..., None]) <= reach) & (
            abs(columns[:, None] - columns[..., None]) <= reach
        )


def make_environment(settings: TaskSettings, episodes: int) -> Environment:
    return pkgutil.resolve_name(registration(settings.task)["environment"])(settings, episodes)
