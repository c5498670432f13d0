"""A user's task: a batch of copies of any PettingZoo parallel environment."""

import weakref
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy import ndarray

from isolect.commnet.settings import TaskSettings, load_function
from isolect.commnet.tasks.base import Environment
from isolect.errors import IsolectError

LONGEST_EPISODE = 1000  # unless horizon is given
MOST_INPUTS = 1_000_000
SCALING_STEPS, SCALING_VALUES = 1000, 50_000_000  # the most random play that scales are taken from


class OwnTask(Environment):
    """Each of `possible_agents` has a slot.

    A slot's features are a block for each distinct observation space, of which it fills its own,
    and then its number, one-hot.
    """

    def __init__(self, settings: TaskSettings, episodes: int):
        self.copies = _copies(load_function(settings.make_env), episodes)
        first = self.copies[0]
        self.names = list(first.possible_agents)
        self.name = str(getattr(first, "metadata", {}).get("name", type(first).__name__))
        self.cuts_off = bool(settings.horizon)
        self.horizon = settings.horizon or LONGEST_EPISODE
        self.sees = [first.observation_space(name) for name in self.names]
        self.does = [first.action_space(name) for name in self.names]
        for name, sees, does in zip(self.names, self.sees, self.does, strict=True):
            _check_spaces(name, sees, does)
        self.actions = int(max(space.n for space in self.does))

        self.blocks: list[slice] = []
        width = 0
        for slot, space in enumerate(self.sees):
            if (twin := self.sees.index(space)) < slot:
                self.blocks.append(self.blocks[twin])
            else:
                self.blocks.append(slice(width, width := width + spaces.flatdim(space)))
        self.inputs = width + len(self.names)
        super().__init__(episodes, len(self.names), 0)
        self.features = np.zeros((*self.alive.shape, self.inputs), np.float32)
        self.allowed: ndarray = np.zeros((*self.alive.shape, self.actions), np.bool_)
        self.took_part, self.totals = np.zeros_like(self.alive), np.zeros(episodes)
        weakref.finalize(self, _close, self.copies)

    def reset(self, rng: np.random.Generator, difficulty: float = 1.0) -> None:
        self.time, self.totals[:], self.alive[:], self.took_part[:] = 0, 0, False, False
        seeds = rng.integers(2**31, size=len(self.copies)).tolist()
        self._observe({n: env.reset(seed=seeds[n]) for n, env in enumerate(self.copies)})
        if not self.running.all():
            raise IsolectError(f"{self.name} has no agents after reset(). Set its `agents` there.")

    def step(self, actions: ndarray) -> None:
        self.rewards[:], results = 0, {}
        for episode in np.flatnonzero(self.running).tolist():
            chosen = {
                self.names[slot]: int(self.does[slot].start + actions[episode, slot])
                for slot in np.flatnonzero(self.alive[episode])
            }
            seen, rewards, _, _, infos = self.copies[episode].step(chosen)
            self.rewards[episode] = [rewards.get(name, 0) for name in self.names]
            results[episode] = seen, infos
        self.totals += self.rewards.sum(1)
        self.time += 1
        self._observe(results)
        if self.time == self.horizon and self.running.any() and not self.cuts_off:
            raise IsolectError(
                f"An episode of {self.name} has not ended after {self.horizon} steps. Have it "
                "empty its `agents` at the end, or set horizon to cut episodes off."
            )

    def _observe(self, results: dict[int, Any]) -> None:
        before = self.alive.copy()
        self.alive[:], self.features[:], self.allowed[:] = False, 0, True
        for episode, result in results.items():
            for name in self.copies[episode].agents:
                try:
                    self._read(episode, name, *result)
                except (ValueError, LookupError, TypeError) as error:
                    raise IsolectError(
                        f"Cannot read what {self.name} gave for {name!r} ({error!r}). Each of its "
                        "`agents` must be in `possible_agents` and get an observation that fits "
                        "its space; reset() must return (observations, infos)."
                    ) from error
        if not (np.isfinite(self.features).all() and np.isfinite(self.rewards).all()):
            raise IsolectError(f"{self.name} gave NaN or infinity. Make its values finite.")
        if not self.allowed.any(-1).all():
            raise IsolectError(
                f"An action_mask of {self.name} forbids everything. Allow an action."
            )
        self.features[..., -len(self.names) :] = np.eye(len(self.names))
        self.joined[:], self.running[:] = self.alive & ~before, self.alive.any(1)
        if self.time < self.horizon:
            self.took_part |= self.alive

    def _read(self, episode: int, name: Any, observations: dict, infos: dict) -> None:
        slot, seen = self.names.index(name), observations[name]
        block, count = self.blocks[slot], self.does[slot].n
        flat = np.asarray(spaces.flatten(self.sees[slot], seen)).reshape(block.stop - block.start)
        self.alive[episode, slot], self.features[episode, slot, block] = True, flat
        # PettingZoo's two places for a mask.
        holder = seen if isinstance(seen, dict) and "action_mask" in seen else infos.get(name, {})
        mask = holder.get("action_mask")
        self.allowed[episode, slot, :count] = True if mask is None else mask
        self.allowed[episode, slot, count:] = False

    def observation_scales(self, rng: np.random.Generator) -> tuple[ndarray, ndarray]:
        centres, spreads = np.zeros(self.features.shape[1:]), np.ones(self.features.shape[1:])
        steps: list[tuple[ndarray, ndarray]] = []
        most = min(SCALING_STEPS, 1 + SCALING_VALUES // centres.size)
        while len(steps) < most:
            for _ in islice(self.play_randomly(rng), most):
                steps.append((self.features[0].copy(), self.alive[0].copy()))
        features, alive = map(np.stack, zip(*steps, strict=True))
        for slot, block in enumerate(self.blocks):
            seen = features[..., block][alive & [other == block for other in self.blocks]]
            if len(seen):
                mean, spread = seen.mean(0, np.float64), seen.std(0, np.float64)
                centres[slot, block], spreads[slot, block] = mean, np.where(spread > 0, spread, 1)
        return centres, spreads

    def observations(self) -> ndarray:
        return self.features

    def scores(self) -> ndarray:
        """The mean return of the agents that took part."""
        return self.totals / self.took_part.sum(1)


def _copies(make_env: Any, count: int) -> list[Any]:
    copies = [make_env() for _ in range(max(count, 2))]
    if hasattr(copies[0], "agent_iter") or not getattr(copies[0], "possible_agents", None):
        raise IsolectError(
            f"The task's function returned {type(copies[0]).__name__}, not a PettingZoo parallel "
            "environment with `possible_agents`. Use the package's parallel_env, or "
            "pettingzoo.utils.aec_to_parallel."
        )
    if copies[0] is copies[1]:
        raise IsolectError("The task's function returned one environment twice. Build a new one.")
    _close(copies[count:])
    return copies[:count]


def _close(copies: list[Any]) -> None:
    for env in copies:
        env.close()


def _check_spaces(name: Any, sees: spaces.Space, does: spaces.Space) -> None:
    if not isinstance(does, spaces.Discrete):
        raise IsolectError(
            f"{name!r} acts in {does}, and CommNet chooses among Discrete actions. Wrap the "
            "environment so that each action is one whole number."
        )
    try:
        fits = sees.is_np_flattenable and not isinstance(sees, spaces.Text)
    except AttributeError, NotImplementedError:
        fits = False
    if not fits or spaces.flatdim(sees) > MOST_INPUTS:
        raise IsolectError(
            f"{name!r} observes {sees}. Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict "
            f"or Tuple of them, with at most {MOST_INPUTS:,} values."
        )
