"""Measure isolect beside its baselines, on one thread: python benchmarks/run.py [SECTION ...]"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import plain
import torch
from measures import MIX, arithmetic, compare_losses, header, row, run_sections, side_by_side

import isolect
from isolect.channels.lookup import token_count
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at

CIFAR = {"latent_dim": 256, "codebook_size": 1024}
STEP_CASES = [  # title, image shape, scale, changes, rounds
    ("`laptop` MNIST, robust", (28, 28, 1), "laptop", {}, 7),
    ("`laptop` MNIST, reference", (28, 28, 1), "laptop", {"recipe": "reference"}, 7),
    ("`laptop` MNIST, robust, float32", (28, 28, 1), "laptop", {"precision": "float32"}, 7),
    ("`paper` MNIST, reference", (28, 28, 1), "paper", {}, 3),
    ("`paper` MNIST, robust", (28, 28, 1), "paper", {"recipe": "robust"}, 3),
    ("`paper` CIFAR-10, reference", (32, 32, 3), "paper", CIFAR, 2),
    (
        "`paper` 64 pixels, reference",
        (64, 64, 3),
        "paper",
        {"latent_dim": 128, "batch_size": 64},
        2,
    ),
]


def steps():
    square = torch.randn(2048, 2048).bfloat16()
    peak = 2 * 2048**3 / side_by_side([lambda: square @ square], 3)[0] / 1e6
    print(f"\nA large bfloat16 matrix product runs at {peak:.0f} GFLOP/s.")
    header("Step, ms for " + ", ".join(MIX), "Plain", "isolect", "Ratios", "`ae` GFLOP/s")
    for title, shape, scale, changes, rounds in STEP_CASES:
        images = np.random.default_rng(0).integers(256, size=(1024, *shape), dtype=np.uint8)
        functions = []
        for channel in MIX:
            settings = settings_at(scale, channel=channel, steps=5000, **changes)
            (trainer,) = prepare_trainers(
                images, [range(len(images))], settings, seed=0, device="cpu"
            )
            trainer.start()
            functions += (
                plain.training_step(images, settings, token_count(channel)),
                trainer.train_step,
            )
        times = side_by_side(functions, rounds)
        theirs, ours = times[::2], times[1::2]
        rate = arithmetic(trainer.agents[0], settings.batch_size) / ours[0] / 1e6
        cells = (", ".join(f"{t:.{1 if t < 100 else 0}f}" for t in part) for part in (theirs, ours))
        ratios = ", ".join(f"{a / b:.1f}x" for a, b in zip(theirs, ours, strict=True))
        row(title, *cells, ratios, f"{rate:.0f}")


def quantizer():
    from vector_quantize_pytorch import VectorQuantize

    def forward_and_backward(module, latents):
        upstream = [torch.randn(latents.shape), torch.ones(())]

        def run():
            quantized, _, loss = module(latents)
            torch.autograd.grad([quantized, loss.sum()], latents, upstream)

        return run

    header("Quantiser, ms", "Tokens", "vector-quantize-pytorch", "robust", "reference", "Ratios")
    for count, dim, size, sweep in [(12544, 64, 512, (1, 8, 32)), (16384, 256, 1024, (1, 8))]:
        latents = torch.randn(256, count // 256, dim, requires_grad=True)
        for tokens in sweep:
            peer = VectorQuantize(
                dim,
                size,
                codebook_dim=dim // tokens,
                heads=tokens,
                decay=0.99,
                commitment_weight=0.25,
            )
            ours = [
                isolect.MultiTokenQuantizer(dim, tokens, size, recipe=recipe)
                for recipe in ("robust", "reference")
            ]
            times = side_by_side([forward_and_backward(m, latents) for m in (peer, *ours)], 3)
            ratios = ", ".join(f"{times[0] / t:.0f}x" for t in times[1:])
            row(f"{count:,} x {dim}, {size:,} codes", tokens, *(f"{t:.1f}" for t in times), ratios)


def quantise_a_million(tokens, recipe):
    torch.set_num_threads(1)
    module = isolect.MultiTokenQuantizer(64, tokens, 4096, recipe=recipe)
    latents = torch.randn(1_000_000, 64, requires_grad=True)
    module(latents[:8])
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    quantized, indices, _ = module(latents)
    grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return time.process_time() - start, (grown - quantized.nbytes - indices.nbytes) / 1e6


def memory():
    header("A million x 64, 4,096 codes, training", "Seconds", "MB beyond input and output")
    for tokens, recipe in [(1, "robust"), (32, "robust"), (32, "reference")]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # peak memory never falls
            seconds, megabytes = fresh.submit(quantise_a_million, tokens, recipe).result()
        row(f"`vq{tokens}`, {recipe}", f"{seconds:.1f}", f"{megabytes:.0f}")


def precision():
    compare_losses({name: {"precision": name, "device": "cpu"} for name in ("bfloat16", "float32")})


if __name__ == "__main__":
    run_sections(__doc__, steps, quantizer, memory, precision)
