"""What the benchmarks of training share."""

import os
import statistics
import sys
import time

import click
import torch

import isolect
from isolect.accelerators.fusing import Chain, split

MIX = ("ae", "vq1", "vq32")
# Holds Numba, torch, oneDNN and MKL to what a processor without AVX-512 has.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def run_sections(description, *functions):
    """Run those that the command line names, or all."""
    known = {function.__name__: function for function in functions}

    @click.command(help=description)
    @click.argument("sections", nargs=-1, type=click.Choice(list(known)))
    @click.option("--avx2", is_flag=True, help="Use no instruction beyond AVX2, on either side.")
    def main(sections, avx2):
        if avx2 and not AVX2.items() <= os.environ.items():  # the libraries read these as they load
            os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | AVX2)
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # as in training, and no less a help to the baselines
        torch.manual_seed(0)
        for name in sections or known:
            known[name]()

    main()


def side_by_side(functions, rounds, clock=time.process_time):
    """Median milliseconds per call. The functions take turns, so that drift affects all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, taken in zip(functions, times, strict=True):
            function()  # compiles, and refills the caches
            start, calls = clock(), 0
            while not calls or clock() - start < 0.05:
                function()
                calls += 1
            taken.append(1000 * (clock() - start) / calls)
    return [statistics.median(taken) for taken in times]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def arithmetic(agent, batch_size):
    """Floating-point operations in the convolutions of one step, counting padding."""
    height, width = agent.sample_shape[:2]
    products = 0
    parts = [*split(agent.speaker.network), *split(agent.listener.network)]
    for layer in (layer for part in parts if isinstance(part, Chain) for layer in part.layers):
        before = height * width
        height, width = layer.output_side(height), layer.output_side(width)
        products += min(before, height * width) * layer.kernel**2 * layer.inputs * layer.outputs
    return 2 * 3 * products * batch_size  # forward, and two products backward


def compare_losses(columns, scale="laptop"):
    """Three agents for each seed and channel, trained with each column's keywords."""
    data = isolect.load_dataset("mnist")

    def own_loss(channel, seed, keywords):
        split = isolect.overlap_partition(data.labels, 0.1, 50, seed)
        agents = isolect.train_isolated(
            data.samples, split.train[:3], channel, scale, seed=seed, progress=False, **keywords
        )
        pairs = isolect.cross_validate(agents, data.samples[split.validation], progress=False)
        return pairs.query("speaker == listener")["loss"].mean()

    header("Own-listener loss, seeds 0, 1, 2", *columns)
    for channel in MIX:
        losses = (
            [own_loss(channel, s, keywords) for s in range(3)] for keywords in columns.values()
        )
        row(f"`{channel}`", *(", ".join(f"{loss:.4f}" for loss in cell) for cell in losses))
