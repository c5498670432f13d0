"""One network, its optimiser, and the update that joins them."""

from contextlib import AbstractContextManager

import numpy as np
import torch

from isolect.accelerators.commnet.rollout import Rollout
from isolect.commnet.model import CommNet
from isolect.commnet.returns import returns_to_go
from isolect.commnet.settings import RunSettings
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError

# Separate streams, so that no scored episode was trained on.
WEIGHTS, TRAINING, EVALUATION, ANALYSIS = range(4)
EVALUATION_BATCH = 250


def isolated() -> AbstractContextManager[None]:
    """Restore torch's global seed afterwards."""
    return torch.random.fork_rng(devices=[])


def stream(*key: int) -> np.random.Generator:
    """The generator for `key`. It seeds torch's too, so call it inside `isolated`."""
    rng = np.random.default_rng(key)
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    return rng


def build_network(settings: RunSettings, seed: int) -> CommNet:
    env = make_environment(settings, 1)
    with isolated():
        stream(seed, WEIGHTS)
        return CommNet(env.inputs, env.actions, agents=env.alive.shape[1], **settings.network())


def make_rollout(net: CommNet, settings: RunSettings, episodes: int) -> Rollout:
    return Rollout(
        net, make_environment(settings, episodes), settings.reset_on_join, settings.reach
    )


def evaluate(net: CommNet, settings: RunSettings, episodes: int, *key: int) -> dict[str, float]:
    """Means over fresh episodes at the curriculum's end. Actions are sampled, as in training.

    `score` is the published metric. `team_return` and `arrivals` (agents that joined) would give
    away a policy that avoids collisions by stopping the traffic.
    """
    rollout = make_rollout(net.eval(), settings, min(episodes, EVALUATION_BATCH))
    batches: list[list[np.ndarray]] = []
    with isolated(), torch.no_grad():
        rng = stream(*key)
        while len(batches) * EVALUATION_BATCH < episodes:
            rollout.play(rng)
            arrivals = (rollout.joined & rollout.alive).sum((0, 2))
            batches.append([rollout.env.scores(), rollout.rewards.mean(2).sum(0), arrivals])
    means = np.hstack(batches)[:, :episodes].mean(1).tolist()
    return dict(zip(("score", "team_return", "arrivals"), means, strict=True), episodes=episodes)


class Learner:
    """Its state is the network, the optimiser and two counters: each update has its own seed."""

    def __init__(self, settings: RunSettings, seed: int):
        self.settings, self.seed = settings, seed
        self.net = build_network(settings, seed)
        self.rollout = make_rollout(self.net, settings, settings.batch_size)
        if self.rollout.env.horizon == 1 and settings.module != "mlp":
            raise IsolectError(
                "An episode ends before a recurrent module's first message. Use module='mlp'."
            )
        if self.rollout.env.shares_rewards and settings.returns == "own":
            raise IsolectError("Only the team is rewarded. Use returns='team', or pay_hits=True.")
        self.optimiser: torch.optim.Optimizer
        if settings.optimiser == "adam":
            self.optimiser = torch.optim.Adam(self.net.parameters(), fused=True)
        else:
            self.optimiser = torch.optim.RMSprop(self.net.parameters(), alpha=0.97)
        self.updates = self.env_steps = 0

    @torch.enable_grad()
    def update(self) -> None:
        settings = self.settings
        done = self.env_steps / settings.env_steps
        start, end = settings.curriculum
        difficulty = 1 if done >= end else 0 if done <= start else (done - start) / (end - start)
        self.net.train()
        self.env_steps += self.rollout.play(stream(self.seed, TRAINING, self.updates), difficulty)
        self.updates += 1
        differentiate(self.rollout, settings, settings.entropy * (1 - done))

        norm = float(torch.nn.utils.clip_grad_norm_(self.net.parameters(), settings.clip or 1e30))
        if not np.isfinite(norm):
            raise IsolectError(
                f"Training diverged at update {self.updates}. Lower learning_rate, or set clip."
            )
        fade = min(1, (1 - done) / settings.anneal) if settings.anneal else 1
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * fade
        self.optimiser.step()


def differentiate(rollout: Rollout, settings: RunSettings, entropy: float) -> None:
    """Set the gradients of the loss, summed over live agent-steps and averaged over episodes.

    REINFORCE costs -log p(a) * stopgrad(R - b) + baseline_weight * (R - b)^2 - entropy * H(p).
    Supervision costs -log p(label). Both add the channel's loss.
    """
    per_episode = 1 / rollout.alive.shape[1]
    weight = rollout.alive * np.float32(per_episode)
    if settings.training == "supervised":
        rollout.actions[0] = rollout.env.labels()
        rollout.backward(-weight, 0 * weight, 0 * weight, per_episode)
        return
    returns = returns_to_go(
        rollout.rewards,
        rollout.alive,
        rollout.joined,
        rollout.baselines,
        own=settings.returns == "own",
        discount=settings.discount,
        trace=settings.trace,
    )
    d_log_prob = (rollout.baselines - returns) * weight
    d_baseline = 2 * settings.baseline_weight * d_log_prob
    rollout.backward(d_log_prob, d_baseline, -entropy * weight, per_episode)
