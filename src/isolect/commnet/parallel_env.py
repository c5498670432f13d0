"""The tasks as PettingZoo parallel environments. Needs `pip install isolect[pettingzoo]`."""

from typing import Any

import numpy as np

from isolect.commnet.settings import TaskSettings
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise ImportError("This needs PettingZoo: pip install 'isolect[pettingzoo]'") from error

ByAgent = dict[str, Any]


class CommNetEnv(ParallelEnv):
    """One episode at a time of the task that the keywords of `TaskSettings` describe.

    An agent is a slot, and stays to the end of the episode, since PettingZoo lets no agent return.
    While `info["alive"]` is false the slot is empty: it sees zeros and its action is ignored.
    `info["joined"]` marks a new occupant, and the last step's infos hold the episode's `score`.
    """

    def __init__(self, task: str, **settings: Any):
        self.metadata = {"name": f"isolect_{task}_v0", "render_modes": []}
        self.render_mode = None
        self.env = env = make_environment(TaskSettings(task=task, **settings), 1)
        self.possible_agents = names = [f"agent_{slot}" for slot in range(env.alive.shape[1])]
        self.agents: list[str] = []
        self.observation_spaces = {name: spaces.Box(0, 1, (env.inputs,)) for name in names}
        self.action_spaces: ByAgent = {name: spaces.Discrete(env.actions) for name in names}
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.env.reset(self.rng)
        self.agents, self.time = list(self.possible_agents), 0
        return self._observations(), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        env, names = self.env, self.agents
        if not names:
            raise IsolectError("No episode is running. Call reset() first.")
        chosen = np.zeros(env.alive.shape, np.int64)
        for slot in np.flatnonzero(env.alive):
            if (action := actions.get(names[slot])) not in self.action_spaces[names[slot]]:
                raise IsolectError(
                    f"{names[slot]} was given the action {action!r}. "
                    f"Give every live agent a whole number from 0 to {env.actions - 1}."
                )
            chosen[0, slot] = actions[names[slot]]
        env.step(chosen)
        self.time += 1
        ended = not env.running[0]
        cut_off = not ended and self.time == env.horizon
        infos = self._infos()
        if ended or cut_off:
            self.agents = []
            infos = {name: info | {"score": float(env.scores()[0])} for name, info in infos.items()}
        rewards = dict(zip(names, env.rewards[0].tolist(), strict=True))
        terminations, truncations = dict.fromkeys(names, ended), dict.fromkeys(names, cut_off)
        return self._observations(), rewards, terminations, truncations, infos

    def _observations(self) -> ByAgent:
        return dict(zip(self.possible_agents, self.env.observations()[0], strict=True))

    def _infos(self) -> ByAgent:
        flags = zip(self.possible_agents, self.env.alive[0], self.env.joined[0], strict=True)
        return {name: {"alive": bool(alive), "joined": bool(new)} for name, alive, new in flags}
