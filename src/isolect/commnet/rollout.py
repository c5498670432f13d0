"""Play a batch of episodes with any module that has CommNet's call, under autograd."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from isolect.accelerators.commnet import operators
from isolect.commnet.model import Output
from isolect.commnet.settings import RunSettings
from isolect.commnet.tasks.base import Environment
from isolect.errors import IsolectError

FORBIDDEN = -1e9  # a logit; finite, so that p log p stays zero


def act(net: nn.Module, env: Environment, settings: RunSettings, state: Any) -> Output:
    """Call `net` on what the agents see now. Actions that the task forbids get no probability."""
    masks = {"alive": torch.tensor(env.alive)}
    if settings.reset_on_join:
        masks["joined"] = torch.tensor(env.joined)
    if settings.reach is not None or env.hearing is not None:
        masks["neighbours"] = torch.tensor(env.neighbours(settings.reach))
    listed = getattr(net, "takes_listed_features", False)
    with operators.enabled():
        given = net(torch.tensor(env.features if listed else env.observations()), state, **masks)

    out = Output._make(getattr(given, f, Output._field_defaults.get(f)) for f in Output._fields)
    shapes = [tuple(getattr(part, "shape", ())) for part in out[:2]]
    if shapes != [(*env.alive.shape, env.actions), env.alive.shape]:
        raise IsolectError(
            f"{type(net).__name__} returned logits and a baseline of shapes {shapes}. Return "
            f"isolect.commnet.model.Output with logits of (batch, agents, {env.actions}) and a "
            "baseline of (batch, agents)."
        )
    logits = out.logits.float()
    if env.allowed is not None:
        logits = logits.where(torch.tensor(env.allowed), FORBIDDEN)
    return out._replace(logits=logits)


class Rollout:
    """Runs `net` on `env`. Records are (time, episodes, slots), up to the last episode's end."""

    def __init__(self, net: nn.Module, env: Environment, settings: RunSettings):
        self.net, self.env, self.settings = net, env, settings
        shape = (env.horizon, *env.alive.shape)
        self.alive, self.joined = np.zeros((2, *shape), np.bool_)
        self.rewards, self.baselines = np.zeros((2, *shape), np.float32)
        self.actions = np.zeros(shape, np.int64)
        self.positions = np.zeros((*shape, 2), np.int64)
        self.outputs: list[Output] = []
        self.length = 0
        # Otherwise a recurrent module's idle slots keep running: newcomers inherit their state.
        self.skips_idle = settings.reset_on_join or settings.module == "mlp"

    def play(self, rng: np.random.Generator, difficulty: float = 1.0) -> int:
        """Play new episodes to their ends, and return the number of environment steps."""
        env = self.env
        env.reset(rng, difficulty)
        self.alive[: self.length], self.rewards[: self.length] = False, 0
        self.outputs, self.length, env_steps = [], 0, 0
        for time in range(env.horizon):
            if not (running := int(np.count_nonzero(env.running))):
                break
            self.length, env_steps = time + 1, env_steps + running
            self.alive[time], self.joined[time] = env.alive, env.joined
            self.positions[time] = env.positions
            self.choose(time, rng)
            env.step(self.actions[time])
            self.rewards[time] = env.rewards
        return env_steps

    def acting(self) -> ndarray:
        """Which of all episodes' slots draw an action now."""
        env = self.env
        return env.alive.ravel() if self.skips_idle else env.running.repeat(env.alive.shape[1])

    def choose(self, time: int, rng: np.random.Generator) -> None:
        """Record this step's actions and baselines."""
        out = act(self.net, self.env, self.settings, self.outputs[-1].state if time else None)
        if time:
            self.outputs[-1] = self.outputs[-1]._replace(state=None)
        self.outputs.append(out)
        acting = self.acting()
        logits = out.logits.detach().numpy().reshape(len(acting), -1)[acting].T.astype(np.float64)
        totals = np.exp(logits - logits.max(0)).cumsum(0)
        draws = rng.random(acting.sum()) * totals[-1]
        self.actions[time].ravel()[acting] = (totals <= draws).sum(0)
        self.baselines[time] = np.where(self.env.alive, out.baseline.detach().float().numpy(), 0)

    def backward(
        self, d_log_prob: ndarray, d_baseline: ndarray, d_entropy: ndarray, d_channel: float
    ) -> None:
        """Set every parameter's gradient from a loss's, through whole episodes.

        The arrays are float32, (length, episodes, slots), and zero for absent agents.
        `d_log_prob` serves for both the action and the sampled messages of a step.
        """
        alive = self.alive[: self.length]

        def live(values: Any) -> Tensor:
            return torch.as_tensor(values[: self.length])[torch.from_numpy(alive)]

        def recorded(field: str) -> Tensor:
            steps = [torch.as_tensor(getattr(out, field)) for out in self.outputs]
            return live(torch.stack([v if v.ndim else v.expand(alive.shape[1:]) for v in steps]))

        log_probs = recorded("logits").log_softmax(-1)
        chosen = log_probs.gather(-1, live(self.actions)[:, None])[:, 0]
        loss = (
            live(d_log_prob) * (chosen + recorded("symbol_log_prob"))
            + live(d_baseline) * recorded("baseline")
            - live(d_entropy) * (log_probs.exp() * log_probs).sum(-1)
        ).sum() + d_channel * sum(out.channel_loss for out in self.outputs)
        self.net.zero_grad()
        loss.backward()
