"""CommNet's training speed and memory on one thread: python benchmarks/commnet.py"""

import resource
import time

import numpy as np
import torch

from isolect.commnet.model import CommNet
from isolect.commnet.presets import commnet_settings
from isolect.commnet.runs import untrained_run
from isolect.commnet.trainer import Learner

MEDIUM = "traffic_medium"
CASES = [  # title, task, scale, changes
    ("medium, LSTM, `laptop` method", MEDIUM, "laptop", {}),
    ("medium, LSTM, `laptop` method, independent", MEDIUM, "laptop", {"controller": "independent"}),
    ("medium, LSTM, `paper` method", MEDIUM, "paper", {}),
    ("medium, LSTM, `laptop` method, autograd", MEDIUM, "laptop", {"build_model": CommNet}),
    ("medium, LSTM, `paper` method, autograd", MEDIUM, "paper", {"build_model": CommNet}),
    ("easy, MLP", "traffic_easy", "laptop", {}),
    ("easy, MLP, `vq4`", "traffic_easy", "laptop", {"channel": "vq4"}),
    ("easy, MLP, `tarmac`", "traffic_easy", "laptop", {"controller": "tarmac"}),
    ("hard, RNN", "traffic_hard", "laptop", {}),
    ("combat, LSTM", "combat", "laptop", {}),
    ("levers", "levers", "laptop", {}),
]


def updater(task, scale, build_model=None, **changes):
    settings = commnet_settings(task, scale, curriculum=(0, 0), **changes)
    learner = Learner(untrained_run(settings, 0, build_model))

    def update():
        before = learner.env_steps
        learner.update()
        return learner.env_steps - before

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
        report(title, updater(task, scale, **changes))
