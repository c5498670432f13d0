"""Small PettingZoo games and models, as a user would write them."""

from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch import nn

import isolect
from isolect.commnet.model import Output, Speech, mean_of_others


class Signal(ParallelEnv):
    """The scout sees one of three doors, and the blind walker must pick it. Chance earns 1/3."""

    metadata: ClassVar = {"name": "signal"}
    possible_agents: ClassVar = ["scout", "walker"]

    def __init__(self, prize=1.0):
        self.prize = prize
        self.observation_spaces = {
            "scout": spaces.Discrete(3),
            "walker": spaces.Box(0, 255, (2, 2)),
        }
        self.action_spaces = {"scout": spaces.Discrete(1), "walker": spaces.Discrete(3, start=10)}

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.agents, self.door = list(self.possible_agents), seed % 3
        return {"scout": self.door, "walker": np.full((2, 2), 255, np.float32)}, {}

    def step(self, actions):
        assert actions["scout"] == 0 and 10 <= actions["walker"] < 13
        reward, self.agents = self.prize * (actions["walker"] == 10 + self.door), []
        done = dict.fromkeys(self.possible_agents, True)
        return {}, dict.fromkeys(self.possible_agents, reward), done, done, {}


class Relay(Signal):
    """Agents overlap in shifts, and `never` stays away. Each earns 1 for echoing the time."""

    metadata: ClassVar = {"name": "relay"}
    possible_agents: ClassVar = ["early", "late", "never"]
    shifts: ClassVar = [["early"], ["early", "late"], ["late"], ["late"], []]

    def __init__(self):
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(4))
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(5))

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.look()

    def look(self):
        self.agents = self.shifts[self.time]
        infos = {agent: {"action_mask": np.int8([1, 1, 1, 1, 0])} for agent in self.agents}
        return dict.fromkeys(self.agents, self.time), infos

    def step(self, actions):
        assert list(actions) == self.agents and 4 not in actions.values()
        rewards = {agent: float(action == self.time) for agent, action in actions.items()}
        self.time += 1
        seen, infos = self.look()
        return seen, rewards, {agent: agent not in self.agents for agent in actions}, {}, infos


class Tiny(nn.Module):
    """Has CommNet's call, and nothing else of it."""

    def __init__(self, inputs, actions, hidden, **_):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(inputs, hidden), nn.Dropout(0.05), nn.Tanh())
        self.decode = nn.Linear(2 * hidden, actions + 1)

    def forward(self, observations, state=None, *, alive, **_):
        own = self.encode(observations)
        heads = self.decode(torch.cat([own, mean_of_others(own, alive)], -1))
        return Output(heads[..., :-1], heads[..., -1])


class Stubborn(isolect.CommNet):
    """Always takes the first action."""

    def forward(self, *arguments, **masks):
        out = super().forward(*arguments, **masks)
        return out._replace(logits=out.logits + 50 * torch.eye(out.logits.shape[-1])[0])


class StraightThrough(isolect.CommNet):
    """For controller="discrete": the same symbols, taught by the listeners' gradient."""

    def speak(self, hidden, alive):
        symbols, log_prob, loss = super().speak(hidden, alive)
        chances = self.voice(hidden).softmax(-1)
        return Speech(symbols + (chances - chances.detach()), 0 * log_prob, loss)

    def hear(self, sent, hidden, alive, neighbours=None):
        mean = mean_of_others(sent, alive, neighbours)
        return (mean > 0) + (mean - mean.detach())
