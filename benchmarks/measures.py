"""What the benchmarks of training share."""

import statistics
import time

import isolect
from isolect.accelerators.fusing import Chain, split

MIX = ("ae", "vq1", "vq32")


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
