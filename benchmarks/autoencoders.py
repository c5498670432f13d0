"""A worked example: let SDXL's autoencoder read the latents of Stable Diffusion 1's.

    pip install diffusers
    python benchmarks/autoencoders.py FOLDER_OF_PHOTOS

It downloads the two models, 335 MB each, from Hugging Face.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor, nn

import isolect
from isolect.translation.files import read_samples

SPEAKER, LISTENER = "stabilityai/sd-vae-ft-mse", "stabilityai/sdxl-vae"


class Half(nn.Module):
    """An autoencoder's encoder or decoder, for images on the 0..1 scale."""

    def __init__(self, model: AutoencoderKL, encodes: bool) -> None:
        super().__init__()
        self.encodes = encodes
        parts = (
            (model.encoder, model.quant_conv) if encodes else (model.post_quant_conv, model.decoder)
        )
        self.layers = nn.Sequential(*parts)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.encodes:
            return self.layers(2 * inputs - 1).chunk(2, dim=1)[0]  # the mean, not the variance
        return (self.layers(inputs) + 1) / 2


def load(name: str, side: int) -> isolect.Agent:
    model = AutoencoderKL.from_pretrained(name, low_cpu_mem_usage=False)
    return isolect.Agent.from_modules(Half(model, True), Half(model, False), (side, side, 3))


def compare(images: np.ndarray, anchors: int, effort: float, side: int) -> dict[str, float]:
    """The mean PSNR of each way to get the images across, with anchors of `side` pixels."""
    speaker, listener = load(SPEAKER, side), load(LISTENER, side)
    started = time.process_time()
    packet = isolect.introduce(speaker, anchors, style="scenes")
    translate = isolect.handshake(packet, listener, effort=effort)
    print(f"{translate.bits:,} bits, {time.process_time() - started:.0f} CPU seconds")

    # From here on the images may be larger than the anchors.
    speaker, listener = (load(name, images.shape[1]) for name in (SPEAKER, LISTENER))
    message = speaker.speak(images)
    own = speaker.listen(message).clip(0, 1)
    ways = {
        "own decoder": own,
        "untranslated": listener.listen(message),
        "handshake": listener.listen(translate(message.to_bytes())),
        "decoded and encoded again": listener.listen(listener.speak(own)),
    }
    errors = {
        way: np.square(y.clip(0, 1) - images / 255).mean((1, 2, 3)) for way, y in ways.items()
    }
    return {way: float(np.mean([isolect.psnr(e) for e in each])) for way, each in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--size", type=int, default=128, help="of the photos")
    parser.add_argument("--anchors", type=int, default=32)
    parser.add_argument("--anchor-size", type=int, default=64)
    parser.add_argument("--effort", type=float, default=1.0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    images = read_samples(given.photos, (given.size, given.size, 3))
    for way, psnr in compare(images, given.anchors, given.effort, given.anchor_size).items():
        print(f"{way}: {psnr:.1f} dB")


if __name__ == "__main__":
    main()
