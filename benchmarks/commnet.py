"""CommNet's training speed and memory on one thread: python benchmarks/commnet.py"""

import resource
import time

import numpy as np
import torch
from torch.distributions import Categorical

from isolect.commnet.presets import commnet_settings
from isolect.commnet.runs import build_network
from isolect.commnet.tasks.base import make_environment
from isolect.commnet.trainer import Learner, returns_to_go

MEDIUM = "traffic_medium"
CASES = [  # title, task, scale, changes
    ("medium, LSTM, `laptop` method", MEDIUM, "laptop", {}),
    ("medium, LSTM, `laptop` method, independent", MEDIUM, "laptop", {"controller": "independent"}),
    ("medium, LSTM, `paper` method", MEDIUM, "paper", {}),
    ("easy, MLP", "traffic_easy", "laptop", {}),
    ("easy, MLP, `vq4`", "traffic_easy", "laptop", {"channel": "vq4"}),
    ("hard, RNN", "traffic_hard", "laptop", {}),
    ("combat, LSTM", "combat", "laptop", {}),
    ("levers", "levers", "laptop", {}),
]


def engine_update(settings):
    learner = Learner(settings, seed=0)

    def update():
        before = learner.env_steps
        learner.update()
        return learner.env_steps - before

    return update


def autograd_update(settings):
    """The same batched task, with `CommNet.forward` and autograd in place of the engine."""
    net, env = build_network(settings, 0), make_environment(settings, settings.batch_size)
    optimiser, rng = torch.optim.RMSprop(net.parameters(), 0.003, 0.97), np.random.default_rng(0)

    def update():
        env.reset(rng)
        state, records = None, []
        for _ in range(env.horizon):
            alive, joined = torch.tensor(env.alive), torch.tensor(env.joined)
            out = net(torch.tensor(env.features), state, alive=alive)
            state, policy = out.state, Categorical(logits=out.logits, validate_args=False)
            actions = policy.sample()
            env.step(actions.numpy())
            rewards = torch.tensor(env.rewards)
            records.append((rewards, alive, joined, out.baseline, policy.log_prob(actions)))
        *columns, log_probs = map(torch.stack, zip(*records, strict=True))
        _, alive, _, baselines = columns
        returns = returns_to_go(*(column.detach().numpy() for column in columns), own=False)
        gap = torch.tensor(returns) - baselines
        optimiser.zero_grad()
        ((0.03 * gap**2 - log_probs * gap.detach())[alive].sum() / settings.batch_size).backward()
        optimiser.step()
        return env.horizon * settings.batch_size

    return update


def report(title, update):
    """Print the median of five rates, in steps per second of CPU time."""
    update()  # compiles
    rates = []
    for _ in range(5):
        start, steps = time.process_time(), 0
        while time.process_time() - start < 0.2:
            steps += update()
        rates.append(steps / (time.process_time() - start))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"| {title} | {round(np.median(rates), -3):,.0f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(
        "| Training at full difficulty | Steps per second | Peak MB so far |\n| --- | --- | --- |"
    )
    for title, task, scale, changes in CASES:
        report(title, engine_update(commnet_settings(task, scale, curriculum=(0, 0), **changes)))
    eager = autograd_update(commnet_settings(MEDIUM, "paper"))
    report("medium, LSTM, `paper` method, through autograd", eager)
