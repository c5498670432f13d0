"""Measure stacks beside the plain agent on one card: python benchmarks/gpu.py [SECTION ...]

It needs neither Snakemake nor DVC. With --device cpu --scale laptop it runs without a GPU.
"""

import time
from dataclasses import dataclass

import click
import numpy as np
import pandas as pd
import plain
import torch
from measures import MIX, arithmetic, compare_losses, header, row, side_by_side

import isolect
from isolect.agents.devices import chosen_device
from isolect.channels.lookup import token_count
from isolect.evaluation.losses import LOSSES, mean_losses
from isolect.pipeline.plan import OVERLAPS
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import SCALES, settings_at

IMAGES = np.random.default_rng(0).integers(256, size=(4096, 28, 28, 1), dtype=np.uint8)
# On a GPU, so many that the host runs ahead of it, as it does in training.
STEPS_PER_CALL = 10 if torch.cuda.is_available() else 1


@dataclass
class Bench:
    device: torch.device
    scale: str
    agents: int
    compile: bool

    @property
    def keywords(self):
        return {"agents_at_once": self.agents, "compile": self.compile}

    def clock(self):
        torch.get_device_module(self.device).synchronize(self.device)
        return time.perf_counter()

    def started_stack(self, channel):
        """Past the steps that compile it, warm it up and capture its graph."""
        settings = settings_at(self.scale, channel=channel, steps=5000, **self.keywords)
        sets = [range(first, len(IMAGES)) for first in range(self.agents)]
        (stack,) = prepare_trainers(IMAGES, sets, settings, seed=0, device=self.device)
        stack.start()
        for _ in range(3):
            stack.train_step()
        return stack


def repeated(step):
    return lambda: [step() for _ in range(STEPS_PER_CALL)]


def steps(bench):
    side = 2048 if bench.device.type == "cpu" else 8192
    square = torch.randn(side, side, device=bench.device).bfloat16()
    peak = 2 * side**3 / side_by_side([repeated(lambda: square @ square)], 3, bench.clock)[0]
    peak *= STEPS_PER_CALL  # operations per millisecond
    print(f"\nA large bfloat16 matrix product runs at {peak / 1e9:.3g} TFLOP/s.")
    header("ms per agent and step", "Plain", "Stack", "Ratio", "Share of peak", "Start, s")
    totals = np.zeros(2)
    for channel in MIX:
        start = bench.clock()
        stack = bench.started_stack(channel)
        starting = bench.clock() - start
        rival = plain.training_step(IMAGES, stack.settings, token_count(channel), bench.device)
        times = side_by_side([repeated(rival), repeated(stack.train_step)], 5, bench.clock)
        theirs, ours = np.divide(times, [STEPS_PER_CALL, STEPS_PER_CALL * bench.agents])
        totals += theirs, ours
        work = arithmetic(stack.agents[0], stack.settings.batch_size)
        cells = f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.1f}x", f"{work / ours / peak:.0%}"
        row(f"`{channel}`", *cells, f"{starting:.0f}")
    share = len(MIX) * work / totals[1] / peak
    cells = *(f"{total:.3g}" for total in totals), f"{totals[0] / totals[1]:.1f}x", f"{share:.0%}"
    row("all three", *cells, "")


def kernels(bench):
    """Where the time of a `vq32` stack goes."""
    stack = bench.started_stack("vq32")
    with torch.profiler.profile() as profile:
        repeated(stack.train_step)()
        bench.clock()
    order = f"self_{bench.device.type}_time_total"
    print(profile.key_averages().table(sort_by=order, row_limit=20))


def losses(bench):
    """At most at `laptop` scale, since the CPU has to keep up."""
    columns = {
        "stack, bfloat16": {"device": bench.device, "precision": "bfloat16", **bench.keywords},
        "CPU, float32": {"device": "cpu", "precision": "float32"},
    }
    compare_losses(columns, "laptop" if bench.scale == "paper" else bench.scale)


def fig5(bench):
    """Fig. 5's training and cross-validation for seed 0, with stacks of the default size."""
    data = isolect.load_dataset("mnist", bench.scale)
    overlaps = OVERLAPS[:1] if bench.scale == "smoke" else OVERLAPS
    splits = [isolect.overlap_partition(data.labels, overlap, 50) for overlap in overlaps]
    sets = [rows for split in splits for rows in split.train[: bench.agents]]
    keywords = bench.keywords if bench.device.type == "cpu" else {"compile": bench.compile}
    start, tables = bench.clock(), []
    for channel in MIX:
        agents = isolect.train_isolated(
            data.samples, sets, channel, bench.scale, device=bench.device, **keywords
        )
        for split, members in zip(splits, np.array_split(agents, len(splits)), strict=True):
            held_out = data.samples[split.validation]
            pairs = isolect.cross_validate(list(members), held_out, device=bench.device)
            tables.append(pairs.assign(channel=channel, seed=0))
    print(f"\n{len(MIX) * len(sets)} agents took {bench.clock() - start:.0f} s.")
    header("Mean loss", *LOSSES)
    pairs = pd.concat(tables, ignore_index=True)
    for means in mean_losses(pairs, ["channel", "seed"]).to_dict("records"):
        row(f"`{means['channel']}`", *(f"{means[name]:.4f}" for name in LOSSES))


SECTIONS = {section.__name__: section for section in (steps, kernels, losses, fig5)}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--device", default="cuda", show_default=True)
@click.option("--scale", type=click.Choice(list(SCALES)), default="paper", show_default=True)
@click.option("--agents", type=click.IntRange(2), default=10, show_default=True)
@click.option("--compile/--no-compile", default=True, show_default=True)
def main(sections, device, **options):
    try:
        bench = Bench(chosen_device(device), **options)
        name = torch.cuda.get_device_name(device) if bench.device.type == "cuda" else device
        print(f"{name}, torch {torch.__version__}, {bench.scale} scale, {bench.agents} agents")
        for section in sections or SECTIONS:
            SECTIONS[section](bench)
    except isolect.IsolectError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
