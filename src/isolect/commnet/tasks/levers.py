"""Lever pulling: agents that know only their own IDs must all pull different levers."""

import numpy as np

from isolect.commnet.settings import TaskSettings
from isolect.commnet.tasks.base import Environment
from isolect.errors import IsolectError

POOL = 500


class Levers(Environment):
    inputs = POOL
    horizon = 1

    def __init__(self, settings: TaskSettings, episodes: int):
        self.actions = settings.agents[1] if settings.agents else 5
        if self.actions < 2:
            raise IsolectError("One agent has no levers to share. Give agents as (2, 2) or more.")
        super().__init__(episodes, self.actions, 1)

    def reset(self, rng: np.random.Generator, difficulty: float = 1.0) -> None:
        self.features[:] = rng.integers(POOL, size=self.features.shape)  # with replacement
        self.alive[:] = self.joined[:] = self.running[:] = True

    def step(self, actions: np.ndarray) -> None:
        """An agent earns its share of its lever, so the team's mean is (distinct - 1) / (n - 1)."""
        pulls = actions + self.actions * np.arange(len(actions))[:, None]
        sharing = np.bincount(pulls.ravel())[pulls]
        self.rewards[:] = (self.actions / sharing - 1) / (self.actions - 1)
        self.alive[:] = self.joined[:] = self.running[:] = False

    def scores(self) -> np.ndarray:
        return self.rewards.mean(1, dtype=np.float64)

    def labels(self) -> np.ndarray:
        """Each ID's rank among those drawn."""
        return self.features[..., 0].argsort(1, kind="stable").argsort(1)
