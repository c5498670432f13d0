"""Training: REINFORCE updates, evaluations, checkpoints and progress."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from tqdm import tqdm

from isolect.accelerators.commnet.engine import Engine, fits
from isolect.commnet.rollout import Rollout
from isolect.commnet.runs import (
    EVALUATION,
    TRAINING,
    Run,
    isolated,
    save_run,
    stream,
    untrained_run,
)
from isolect.commnet.settings import Counts, Function, RunSettings
from isolect.commnet.tasks.base import make_environment
from isolect.errors import IsolectError
from isolect.storage import PathLike
from isolect.training.resuming import ResumeFile

KIND = "commnet checkpoint"
CHECKPOINT_SECONDS = 20
EVALUATION_BATCH = 250


def train_commnet(
    settings: RunSettings,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: bool = True,
    build_model: Function | None = None,
) -> Run:
    """Train a team. With a `checkpoint` file, a stopped run resumes to the very same result.

    `build_model` is called as `CommNet` would be, and returns a module with CommNet's call. A
    subclass of `CommNet` will do, and so will "module:function".
    """
    learner = Learner(untrained_run(settings, Counts(seed=seed).seed, build_model))
    curve = learner.run.curve
    file = ResumeFile(checkpoint, KIND, CHECKPOINT_SECONDS) if checkpoint else None
    if file and file.path.exists():
        learner.resume(file)
    name, budget = f"{settings.task} {settings.channel or settings.controller}", settings.env_steps
    look = {"unit": " steps", "unit_scale": True, "mininterval": 1, "disable": not progress}
    with isolated(), tqdm(desc=name, total=budget, initial=learner.env_steps, **look) as bar:
        while not curve or curve[-1]["env_steps"] < budget:
            due = curve[-1]["env_steps"] * settings.evaluations // budget + 1 if curve else 0
            while learner.env_steps * settings.evaluations < due * budget:
                learner.update()
                bar.update(min(learner.env_steps, budget) - bar.n)
                if file and file.due:
                    learner.save(file)
            final = learner.env_steps >= budget
            scores = learner.evaluate(settings.final_episodes if final else settings.curve_episodes)
            curve.append({"env_steps": learner.env_steps, **scores})
            bar.set_postfix(score=scores["score"], refresh=False)
    if file:
        learner.save(file)
    return learner.run


def train_run(
    output: Path, settings: dict[str, Any], seed: int, build_model: str | None = None
) -> None:
    """The workflow's step."""
    checkpoint = output.parent / "partial" / output.name
    run = train_commnet(RunSettings(**settings), seed, checkpoint, build_model=build_model)
    save_run(run, output)
    checkpoint.unlink()


class Learner:
    """Its state is the run, the optimiser and `COUNTERS`: each update has its own seed."""

    COUNTERS = ("updates", "env_steps", "largest_return")

    def __init__(self, run: Run):
        self.run, self.net, self.settings = run, run.net, run.settings
        self.rollout = self.make_rollout(run.settings.batch_size)
        if self.rollout.env.horizon == 1 and run.settings.module != "mlp":
            raise IsolectError(
                "An episode ends before a recurrent module's first message. Use module='mlp'."
            )
        if self.rollout.env.shares_rewards and run.settings.returns == "own":
            raise IsolectError("Only the team is rewarded. Use returns='team', or pay_hits=True.")
        self.optimiser: torch.optim.Optimizer
        if run.settings.optimiser == "adam":
            self.optimiser = torch.optim.Adam(self.net.parameters(), fused=True)
        else:
            self.optimiser = torch.optim.RMSprop(self.net.parameters(), alpha=0.97)
        self.updates = self.env_steps = 0
        self.largest_return = 0.0  # root mean square over a batch; rewards' unit with `normalise`

    def make_rollout(self, episodes: int) -> Rollout:
        env = make_environment(self.settings, episodes)
        accelerated = self.run.model is None and fits(self.net, env)
        return (Engine if accelerated else Rollout)(self.net, env, self.settings)

    @torch.enable_grad()
    def update(self) -> None:
        settings = self.settings
        done = self.env_steps / settings.env_steps
        start, end = settings.curriculum
        difficulty = 1 if done >= end else 0 if done <= start else (done - start) / (end - start)
        self.net.train()
        rng = stream(self.run.seed, TRAINING, self.updates)
        self.env_steps += self.rollout.play(rng, difficulty)
        self.updates += 1
        self.differentiate(settings.entropy * (1 - done))

        norm = float(torch.nn.utils.clip_grad_norm_(self.net.parameters(), settings.clip or 1e30))
        if not np.isfinite(norm):
            raise IsolectError(
                f"Training diverged at update {self.updates}. Lower learning_rate, or set clip."
            )
        fade = min(1, (1 - done) / settings.anneal) if settings.anneal else 1
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * fade
        self.optimiser.step()

    def differentiate(self, entropy: float) -> None:
        """Set the gradients of the loss, summed over live agent-steps and averaged over episodes.

        REINFORCE costs -log p(a) * stopgrad(R - b) + baseline_weight * (R - b)^2 - entropy * H(p).
        Supervision costs -log p(label). Both add the channel's loss.
        """
        rollout, settings = self.rollout, self.settings
        played = slice(rollout.length)
        rewards, baselines = rollout.rewards[played], rollout.baselines[played]
        alive, joined = rollout.alive[played], rollout.joined[played]
        per_episode = 1 / alive.shape[1]
        weight = alive * np.float32(per_episode)
        if settings.training == "supervised":
            rollout.actions[0] = rollout.env.labels()
            rollout.backward(-weight, 0 * weight, 0 * weight, per_episode)
            return

        returns = partial(returns_to_go, own=settings.returns == "own", discount=settings.discount)
        if settings.normalise:
            sums = returns(rewards, alive, joined, baselines)[alive]
            size = np.sqrt(np.square(sums, dtype=np.float64).mean())
            self.largest_return = max(self.largest_return, float(size))
            rewards = rewards / (self.largest_return or 1)
        gaps = baselines - returns(rewards, alive, joined, baselines, trace=settings.trace)
        d_baseline = 2 * settings.baseline_weight * (gaps * weight)
        if settings.normalise:
            gaps = standardised(gaps, rewards, alive)
        rollout.backward(gaps * weight, d_baseline, -entropy * weight, per_episode)

    @torch.no_grad()
    def evaluate(self, episodes: int) -> dict[str, float]:
        """Means over fresh episodes at the curriculum's end. Actions are sampled, as in training.

        Beside the task's measures, `team_return` and `arrivals` (agents that joined) would give
        away a policy that avoids collisions by stopping the traffic.
        """
        self.net.eval()
        own_task = self.settings.make_env  # its copies may be slow to build
        rollout = self.rollout if own_task else self.make_rollout(min(episodes, EVALUATION_BATCH))
        rng, batches = stream(self.run.seed, EVALUATION, len(self.run.curve)), []
        for _ in range(0, episodes, len(rollout.env.alive)):
            rollout.play(rng)
            found = rollout.env.measures() | {
                "team_return": rollout.rewards.mean(2).sum(0),
                "arrivals": (rollout.joined & rollout.alive).sum((0, 2)),
            }
            batches.append(np.array(list(found.values())))
        means = np.hstack(batches)[:, :episodes].mean(1).tolist()
        return dict(zip(found, means, strict=True), episodes=episodes)

    def save(self, file: ResumeFile) -> None:
        counters = {name: getattr(self, name) for name in self.COUNTERS}
        facts = self.run.facts() | counters | {"environment": self.rollout.env.name}
        file.save(facts, self.net, self.optimiser)

    def resume(self, file: ResumeFile) -> None:
        arrays, facts = file.read()
        settings = RunSettings(**facts["settings"])
        then = replace(self.run, settings=settings, model=facts.get("model")).recipe()
        now = (self.run.recipe(), self.run.seed, self.rollout.env.name)
        if (then, facts["seed"], facts.get("environment")) != now:
            raise IsolectError(
                f"{file.path} belongs to a run with other settings or another seed. "
                "Choose another checkpoint file, or delete this one to start again."
            )
        self.run.restore(file.path, arrays, self.optimiser)
        self.run.curve[:] = facts["curve"]
        vars(self).update({name: facts.get(name, 0) for name in self.COUNTERS})


def standardised(gaps: ndarray, rewards: ndarray, alive: ndarray) -> ndarray:
    """What is left of `gaps` once the time and the last two rewards have explained their part.

    Neither depends on the action, so like the baseline they remove only noise. Where rewards are
    dense they tell how well an episode is going long before the network's baseline can.
    """
    past = np.concatenate([np.zeros((2, *rewards.shape[1:])), rewards])
    time = np.linspace(0, 1, len(rewards))[:, None, None]
    known = [x * time**n for x in (alive, past[1:-1], past[:-2]) for n in range(3)]
    columns = np.stack(known, -1)[alive]
    left = gaps[alive] - columns @ np.linalg.lstsq(columns, gaps[alive], 1e-6)[0]
    gaps = np.zeros_like(gaps)
    gaps[alive] = left / (left.std() + 1e-3)
    return gaps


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
