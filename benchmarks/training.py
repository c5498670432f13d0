"""Measure training, on one thread: python benchmarks/training.py [--avx2] [SECTION ...]"""

import time

import numpy as np
import plain
import torch
from measures import MIX, arithmetic, header, row, run_sections, side_by_side
from torch import nn
from torch.nn import functional

import isolect
from isolect.channels.lookup import token_count
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at

DATA = isolect.load_dataset("mnist")
IMAGES = DATA.samples[:1024].copy()


def started(scale, channel, **changes):
    settings = settings_at(scale, channel=channel, steps=5000, **changes)
    (trainer,) = prepare_trainers(IMAGES, [range(len(IMAGES))], settings, seed=0, device="cpu")
    trainer.start()
    return trainer


def muon():
    """Whole calls, taking turns: the first agent of seeds 0 to 2, at overlap 0.1."""

    def trained(channel, seed, **changes):
        split = isolect.overlap_partition(DATA.labels, 0.1, 50, seed)
        call = {"seed": seed, "device": "cpu", "progress": False, **changes}
        start = time.process_time()
        agents = isolect.train_isolated(DATA.samples, split.train[seed : seed + 1], channel, **call)
        seconds = time.process_time() - start
        pairs = isolect.cross_validate(agents, DATA.samples[split.validation], progress=False)
        return pairs["loss"].item(), seconds

    trained("vq32", 0, steps=2)  # loads the kernels
    header(
        "Held-out loss, seeds 0, 1, 2", "Adam, 1,500 steps", "Muon, 300 steps", "Share of the time"
    )
    for channel in ("ae", "vq32"):
        rivals = {"steps": 1500}, {"steps": 300, "optimiser": "muon"}
        runs = np.array([[trained(channel, seed, **r) for r in rivals] for seed in range(3)])
        losses = (", ".join(f"{loss:.4f}" for loss in cell) for cell in runs[..., 0].T)
        row(f"`{channel}`", *losses, f"{runs[:, 1, 1].sum() / runs[:, 0, 1].sum():.2f}")


def beside_plain(title, **options):
    header("`laptop` step, ms", title, "isolect", "Ratio")
    for channel in MIX:
        trainer = started("laptop", channel)
        rival = plain.training_step(IMAGES, trainer.settings, token_count(channel), **options)
        theirs, ours = side_by_side([rival, trainer.train_step], 7)
        row(f"`{channel}`", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x")


def laptop():
    beside_plain("Plain")


def tuned():
    beside_plain("Tuned torch", tuned=True)


def paper():
    trainer, square = started("paper", "ae", precision="float32"), torch.randn(1536, 1536)
    step, product = side_by_side([trainer.train_step, lambda: square @ square], 3)
    ours = arithmetic(trainer.agents[0], trainer.settings.batch_size) / step / 1e6
    peak = 2 * len(square) ** 3 / product / 1e6
    header("float32, GFLOP/s", "A large product", "`paper` step of `ae`", "Share")
    row("", f"{peak:.0f}", f"{ours:.0f}", f"{ours / peak:.0%}")


def convolutional(between):
    def build(shape, settings):
        width, latent_dim = settings.width, settings.latent_dim
        encoder = nn.Sequential(
            *(nn.Conv2d(shape[2], width, 3, 2, 1), *between(width)),
            *(nn.Conv2d(width, 2 * width, 3, 2, 1), *between(2 * width)),
            nn.Conv2d(2 * width, latent_dim, 3, padding=1),
        )
        decoder = nn.Sequential(
            *(nn.Conv2d(latent_dim, 2 * width, 3, padding=1), *between(2 * width)),
            *(nn.ConvTranspose2d(2 * width, width, 4, 2, 1), *between(width)),
            nn.ConvTranspose2d(width, shape[2], 4, 2, 1),
        )
        return encoder, decoder

    return build


class Opaque(nn.Sequential):
    """A subclass, into which isolect does not look."""


OWN_NETWORKS = {
    "ReLU": convolutional(lambda _: [nn.ReLU()]),
    "BatchNorm": convolutional(lambda width: [nn.BatchNorm2d(width), nn.GELU(), nn.Dropout(0.1)]),
    "subclass": lambda *given: [Opaque(half) for half in OWN_NETWORKS["ReLU"](*given)],
}


def users_loop(build, settings, tokens):
    from vector_quantize_pytorch import VectorQuantize

    data = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).contiguous() / 255
    encoder, decoder = build(IMAGES.shape[1:], settings)
    if tokens:
        sizes = settings.latent_dim, settings.codebook_size, settings.latent_dim // tokens
        quantizer = VectorQuantize(*sizes, heads=tokens, accept_image_fmap=True)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])

    def step():
        batch = data[torch.randint(len(data), (settings.batch_size,))]
        vectors, _, loss = quantizer(encoder(batch)) if tokens else (encoder(batch), None, 0)
        optimizer.zero_grad()
        (functional.mse_loss(decoder(vectors), batch) + loss).backward()
        optimizer.step()

    return step


def own():
    header("An own network's `laptop` step, ms", "Channel", "Its plain loop", "isolect", "Ratio")
    for name, build in OWN_NETWORKS.items():
        isolect.register_network(name, build)
        for channel in ("ae", "vq8"):
            trainer = started("laptop", channel, network=name)
            rival = users_loop(build, trainer.settings, token_count(channel))
            theirs, ours = side_by_side([rival, trainer.train_step], 5)
            row(name, f"`{channel}`", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    run_sections(__doc__, muon, laptop, tuned, paper, own)
