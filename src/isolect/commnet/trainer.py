"""A whole run: updates, evaluations, checkpoints and progress."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from tqdm import tqdm

from isolect.accelerators.commnet.engine import Rollout
from isolect.commnet.model import CommNet
from isolect.commnet.runs import (
    EVALUATION,
    TRAINING,
    Run,
    build_network,
    isolated,
    save_run,
    stream,
)
from isolect.commnet.settings import Counts, RunSettings
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError
from isolect.storage import PathLike
from isolect.training.resuming import ResumeFile, restore

KIND = "commnet checkpoint"
CHECKPOINT_SECONDS = 20
EVALUATION_BATCH = 250


def train_commnet(
    settings: RunSettings, seed: int = 0, checkpoint: PathLike | None = None, progress: bool = True
) -> Run:
    """Train a team. With a `checkpoint` file, a stopped run resumes to the very same result."""
    learner = Learner(settings, Counts(seed=seed).seed)
    curve: list[dict[str, Any]] = []
    file = ResumeFile(checkpoint, KIND, CHECKPOINT_SECONDS) if checkpoint else None
    if file and file.path.exists():
        arrays, facts = file.read()
        if (RunSettings(**facts["settings"]), facts["seed"]) != (settings, seed):
            raise IsolectError(
                f"{checkpoint} belongs to a run with other settings or another seed. "
                "Choose another checkpoint file, or delete this one to start again."
            )
        restore(arrays, learner.net, learner.optimiser)
        curve = facts["curve"]
        learner.updates, learner.env_steps = facts["updates"], facts["env_steps"]
    run = Run(learner.net, settings, learner.seed, curve)

    def save(file: ResumeFile) -> None:
        counters = {"updates": learner.updates, "env_steps": learner.env_steps}
        file.save(run.facts() | counters, learner.net, learner.optimiser)

    name, budget = f"{settings.task} {settings.channel or settings.controller}", settings.env_steps
    look = {"unit": " steps", "unit_scale": True, "mininterval": 1, "disable": not progress}
    with isolated(), tqdm(desc=name, total=budget, initial=learner.env_steps, **look) as bar:
        while not curve or curve[-1]["env_steps"] < budget:
            due = curve[-1]["env_steps"] * settings.evaluations // budget + 1 if curve else 0
            while learner.env_steps * settings.evaluations < due * budget:
                learner.update()
                bar.update(min(learner.env_steps, budget) - bar.n)
                if file and file.due:
                    save(file)
            final = learner.env_steps >= budget
            episodes = settings.final_episodes if final else settings.curve_episodes
            scores = evaluate(learner.net, settings, episodes, seed, EVALUATION, len(curve))
            curve.append({"env_steps": learner.env_steps, **scores})
            bar.set_postfix(score=scores["score"], refresh=False)
    if file:
        save(file)
    run.net.eval()
    return run


def train_run(output: Path, settings: dict[str, Any], seed: int) -> None:
    """The workflow's step."""
    checkpoint = output.parent / "partial" / output.name
    save_run(train_commnet(RunSettings(**settings), seed, checkpoint), output)
    checkpoint.unlink()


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


def returns_to_go(
    rewards: ndarray,
    alive: ndarray,
    joined: ndarray,
    baselines: ndarray,
    *,
    own: bool,
    discount: float = 1.0,
    trace: float = 1.0,
) -> ndarray:
    """Lambda-returns, for arrays of (time, episodes, slots). With `trace` 1 they are plain sums.

    An own return ends when its agent leaves. A team return is the mean over all slots, idle ones
    included, and runs to the end of the episode.
    """
    stays = alive[1:] & ~joined[1:]
    if not own:
        rewards = np.broadcast_to(rewards.mean(2, keepdims=True), rewards.shape)
    lean = stays * np.float32(discount * (1 - trace))
    carry = (stays if own else 1) * np.float32(discount) - lean
    returns = rewards.copy()
    returns[:-1] += lean * baselines[1:]
    for time in reversed(range(len(carry))):
        returns[time] += carry[time] * returns[time + 1]
    return returns
