"""Samples that any two parties can draw from a public seed, without having seen any data."""

from functools import cache, lru_cache
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch.nn import functional

from isolect.agents.samples import Shape, grid_shape

ISOLECT_FILES = ["photographs"]
_PIXELS_PER_STROKE = 310
_STROKE_SPAN = 28  # pixels: textures keep their size, so a larger image holds more of them
_MARGIN = 0.09  # of each side, which a pen leaves blank
_SMALLEST_CROP = 0.3  # of a photograph's short side
_BACKDROPS = 0.3  # of the scenes


@lru_cache(maxsize=16)
def public_images(count: int, shape: Shape, seed: int, style: str, zoom: int = 1) -> torch.Tensor:
    """(count, H, W, C) on the 0..1 scale, drawn `zoom` times smaller and enlarged bilinearly.

    Fewer are a prefix of more. Every caller gets the same tensor, which none may change.
    """
    height, width, channels = grid_shape(shape)
    small = max(1, round(height / zoom)), max(1, round(width / zoom))
    images = np.empty((count, *small, channels), np.float32)
    for number, (image, kind) in enumerate(zip(images, cycle(STYLES[style]))):
        drawn = kind(np.random.default_rng([seed, number]), *small).clip(0, 1)
        if channels == 1:
            drawn = drawn.mean(axis=2, keepdims=True)
        image[:] = drawn[..., np.arange(channels) % drawn.shape[2]]
    planes = torch.from_numpy(images).permute(0, 3, 1, 2)
    enlarged = functional.interpolate(planes, (height, width), mode="bilinear")
    return enlarged.permute(0, 2, 3, 1).clamp(0, 1).contiguous()


def public_rows(count: int, columns: int, seed: int, draw: int = 0) -> torch.Tensor:
    """Spread around a random level, and clipped: scaled columns often sit at their limits."""
    levels, spreads, deviations = np.random.default_rng([seed, draw]).spawn(3)
    level, spread = levels.uniform(0.2, 0.8, (count, 1)), spreads.uniform(0.1, 0.5, (count, 1))
    rows = level + spread * deviations.standard_normal((count, columns))
    return torch.from_numpy(rows.clip(0, 1).astype(np.float32)).view(count, 1, 1, columns)


def _chalk(random: Generator, height: int, width: int) -> np.ndarray:
    """Bright strokes on black, along cubic Bezier curves."""
    count = max(1, round(height * width / _PIXELS_PER_STROKE * random.uniform(0.6, 1.4)))
    frame = np.array([height, width])
    room = (1 - 2 * _MARGIN) * frame
    t = np.linspace(0, 1, 4 * _STROKE_SPAN)[:, None]
    bernstein = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    curves = bernstein @ random.uniform(0, 1, (count, 4, 2))
    curves = (curves - curves.min(axis=1, keepdims=True)) / np.ptp(curves, axis=1, keepdims=True)
    spans = np.minimum(room, _STROKE_SPAN) * random.uniform(0.35, 0.9, (count, 1, 2))
    corners = _MARGIN * frame + random.uniform(0, 1, (count, 1, 2)) * (room - spans)
    rows, columns = (corners + curves * spans).astype(int).reshape(-1, 2).T
    trace = np.zeros((height, width))
    trace[rows, columns] = 1
    pen = random.uniform(0.7, 1.3)
    # Scaled so that a lone straight stroke peaks at 1 for any pen.
    blurred = _blurred(trace, pen) * pen * np.sqrt(2 * np.pi)
    return (blurred[..., None] - random.uniform(0.2, 0.55)) * 1.7


def _ink(random: Generator, height: int, width: int) -> np.ndarray:
    """Dark strokes on white."""
    return 1 - _chalk(random, height, width)


def _scene(random: Generator, height: int, width: int) -> np.ndarray:
    """A photograph, partly covered by another or by a plain backdrop."""
    behind, before = _photograph(random, height, width), _photograph(random, height, width)
    if random.random() < _BACKDROPS:
        before = random.uniform(-0.2, 1.3) + random.normal(0, 0.1, 3) + 0.1 * (before - 0.5)
    # The last draw, since it alone depends on the size: every zoom then shows the same crops.
    softness, level, sharpness = random.uniform([0.06, 0, 2], [0.15, 1, 6])
    blobs = _blurred(random.standard_normal((height, width)), softness * min(height, width, 64))
    cover = ((blobs - blobs.mean()) / (blobs.std() + 1e-9) - level) * sharpness
    return behind + cover.clip(0, 1)[..., None] * (before.clip(0, 1) - behind)


def _photograph(random: Generator, height: int, width: int) -> np.ndarray:
    """A random crop in random colours. So few photographs must stand for all."""
    photograph = _photographs()[random.integers(len(_photographs()))]
    short = min(photograph.size)
    smallest = min(1, max(_SMALLEST_CROP, max(height, width) / short))
    side = short * smallest ** random.random()
    left, top = random.random(2) * (np.array(photograph.size) - side)
    across, turned = (height, width), random.random() < 0.5
    box = left, top, left + side, top + side
    crop = photograph.resize(across if turned else across[::-1], Image.Resampling.LANCZOS, box)
    pixels = np.asarray(crop).swapaxes(0, int(turned)) / 255
    pixels = pixels[:: random.choice([1, -1]), :: random.choice([1, -1])]

    grey = pixels @ np.full((3, 1), 1 / 3)
    hue, gamma, contrast, brightness = random.normal(0, [1.2, 0.3, 0.3, 0.1])
    quarter_turn = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]) / np.sqrt(3)  # about grey
    colour = (pixels - grey) @ (np.cos(hue) * np.eye(3) + np.sin(hue) * quarter_turn)
    grey = grey ** np.exp(gamma)
    grey = 1 - grey if random.random() < 0.25 else grey
    grey = grey.mean() + brightness + (grey - grey.mean()) * np.exp(contrast)
    return (grey + random.random() * colour + random.normal(0, 0.03, 3)).clip(0, 1)


@cache
def _photographs() -> list[Image.Image]:
    files = sorted((Path(__file__).parent / "photographs").glob("*.png"))
    return [Image.open(file).convert("RGB") for file in files]


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    squares = np.fft.fftfreq(len(image))[:, None] ** 2 + np.fft.rfftfreq(image.shape[1]) ** 2
    gain = np.exp(-2 * (np.pi * sigma) ** 2 * squares)
    return np.fft.irfft2(np.fft.rfft2(image) * gain, image.shape)


# The kinds of image take turns.
STYLES = {
    "scenes": (_scene,),
    "chalk": (_chalk,),
    "ink": (_ink,),
    "mixed": (_chalk, _scene, _ink, _scene, _scene),
}
