"""Combat: a team of agents against as many scripted bots, which share their vision."""

import numpy as np
from numpy import ndarray

from isolect.accelerators.cpu.vectors import cached
from isolect.commnet.settings import TaskSettings
from isolect.commnet.tasks.base import Environment

SIZE = 15
HEALTH = 3
HIT = 0.1  # the worth of one point of enemy health
SPREAD = 5  # units start within this many cells of their team's centre
NORTH, SOUTH, WEST, EAST, WAIT, ATTACK = range(6)  # ATTACK + i attacks enemy i
ROW, COLUMN, LIFE, COOLING = range(4)  # what is known of a unit


class Combat(Environment):
    """A visible cell's features are: position, ID, team, health, cooldown."""

    horizon = 40

    def __init__(self, settings: TaskSettings, episodes: int):
        self.team = team = settings.agents[1] if settings.agents else 5
        super().__init__(episodes, team, 5 * 2 * team)
        self.vision = 1 if settings.vision is None else settings.vision
        self.actions, self.pay_hits = ATTACK + team, settings.pay_hits
        self.shares_rewards = not settings.pay_hits
        self.block = SIZE * SIZE + team + 2 + HEALTH + 2
        self.inputs = (2 * self.vision + 1) ** 2 * self.block
        self.units = np.zeros((episodes, 2 * team, 4), np.int64)  # agents, then bots
        self.positions = self.units[:, :team, :LIFE]

    def reset(self, rng: np.random.Generator, difficulty: float = 1.0) -> None:
        self.rng, self.time = rng, 0
        centres = rng.integers(SIZE, size=(len(self.units), 2, 2)).repeat(self.team, axis=1)
        offsets = rng.integers(-SPREAD, SPREAD + 1, size=centres.shape)
        self.units[..., :LIFE] = (centres + offsets).clip(0, SIZE - 1)
        self.units[..., LIFE], self.units[..., COOLING] = HEALTH, 0
        self.running[:] = self.joined[:] = True
        self.observe()

    def step(self, actions: ndarray) -> None:
        turns, coins = self.rng.random((2, *self.units.shape[:2]))
        hits = np.zeros(turns.shape, np.bool_)
        _fight(self.units, self.running, actions, turns.argsort(1), coins, self.vision, hits)
        self.time += 1
        ours, theirs = self.units[..., LIFE].reshape(-1, 2, self.team).sum(2).T
        ended = self.running & ((ours == 0) | (theirs == 0) | (self.time == self.horizon))
        if self.pay_hits:  # the team's mean adds up to the published reward plus a constant
            self.rewards[:] = HIT * self.team * hits[:, : self.team]
            self.rewards += (ended & (theirs == 0))[:, None]
        else:
            self.rewards[:] = np.where(ended & (theirs > 0), -1 - HIT * theirs, 0)[:, None]
        self.running &= ~ended
        self.joined[:] = False
        self.observe()

    def observe(self) -> None:
        self.alive[:] = (self.units[:, : self.team, LIFE] > 0) & self.running[:, None]
        self.features.fill(-1)
        _observe(self.units, self.alive, self.vision, self.block, self.features)

    def scores(self) -> ndarray:
        """One where the agents won."""
        return (self.units[:, self.team :, LIFE].sum(1) == 0).astype(np.float64)


@cached
def _distance(units: ndarray, episode: int, one: int, other: int) -> int:
    rows = abs(units[episode, one, ROW] - units[episode, other, ROW])
    columns = abs(units[episode, one, COLUMN] - units[episode, other, COLUMN])
    return rows if rows > columns else columns


@cached
def _bot_action(units: ndarray, episode: int, bot: int, coin: float, vision: int) -> int:
    team = units.shape[1] // 2
    target, nearest = -1, SIZE
    for agent in range(team):
        if units[episode, agent, LIFE] > 0 and _distance(units, episode, bot, agent) < nearest:
            target, nearest = agent, _distance(units, episode, bot, agent)
    if target < 0:
        return WAIT
    if nearest <= 1 and not units[episode, bot, COOLING]:
        return ATTACK + target
    seen = False
    for ally in range(team, 2 * team):  # the dead too, as in the released code
        seen |= _distance(units, episode, ally, target) <= vision
    if not seen:
        return WAIT
    across = units[episode, target, COLUMN] - units[episode, bot, COLUMN]
    if coin * nearest <= abs(across):
        return EAST if across > 0 else WEST
    return SOUTH if units[episode, target, ROW] > units[episode, bot, ROW] else NORTH


@cached
def _fight(
    units: ndarray,
    running: ndarray,
    actions: ndarray,
    order: ndarray,
    coins: ndarray,
    vision: int,
    hits: ndarray,
) -> None:
    team = actions.shape[1]
    for episode in range(len(units)):
        for turn in range(2 * team * running[episode]):
            unit = order[episode, turn]
            if units[episode, unit, LIFE] == 0:
                continue
            if unit < team:
                action = actions[episode, unit]
            else:
                action = _bot_action(units, episode, unit, coins[episode, unit], vision)
            fires = action >= ATTACK and not units[episode, unit, COOLING]
            units[episode, unit, COOLING] = fires
            if fires:
                target = action - ATTACK + (team if unit < team else 0)
                if units[episode, target, LIFE] and _distance(units, episode, unit, target) <= 1:
                    units[episode, target, LIFE] -= 1
                    hits[episode, unit] = True
            elif action < WAIT:
                row = units[episode, unit, ROW] + (action == SOUTH) - (action == NORTH)
                column = units[episode, unit, COLUMN] + (action == EAST) - (action == WEST)
                free = 0 <= row < SIZE and 0 <= column < SIZE
                for other in range(2 * team):
                    if units[episode, other, LIFE] and units[episode, other, ROW] == row:
                        free &= units[episode, other, COLUMN] != column
                if free:
                    units[episode, unit, ROW] = row
                    units[episode, unit, COLUMN] = column


@cached
def _observe(units: ndarray, alive: ndarray, vision: int, block: int, features: ndarray) -> None:
    team = alive.shape[1]
    for episode in range(len(units)):
        for agent in range(team):
            seen = 0
            for unit in range(2 * team * alive[episode, agent]):
                life = units[episode, unit, LIFE]
                if life == 0 or _distance(units, episode, agent, unit) > vision:
                    continue
                row, column = units[episode, unit, ROW], units[episode, unit, COLUMN]
                down = row - units[episode, agent, ROW] + vision
                across = column - units[episode, agent, COLUMN] + vision
                first = (down * (2 * vision + 1) + across) * block
                traits = first + SIZE * SIZE
                for feature in (
                    first + row * SIZE + column,
                    traits + unit % team,
                    traits + team + unit // team,
                    traits + team + 2 + life - 1,
                    traits + team + 2 + HEALTH + units[episode, unit, COOLING],
                ):
                    new = True  # units can start in one cell, and features are multi-hot
                    for earlier in range(seen):
                        new &= features[episode, agent, earlier] != feature
                    if new:
                        features[episode, agent, seen] = feature
                        seen += 1
