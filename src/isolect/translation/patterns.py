"""Samples that any two agents can make from a public seed, without having seen any data."""

from functools import lru_cache
from itertools import cycle, product

import numpy as np
from numpy.random import Generator

from isolect.agents.samples import Shape, grid_shape

_PIXELS_PER_STROKE = 260
_STROKE_SPAN = 28  # pixels: textures keep their size, so a larger image holds more of them
_MARGIN = 0.07  # of each side, which a pen leaves blank
_HUE_KEPT = 0.25  # of an image's own colour, under a tint
# 61 colours at full brightness, in steps of a quarter.
TINTS = np.array([colour for colour in product(range(5), repeat=3) if max(colour) == 4]) / 4


@lru_cache(maxsize=8)
def public_anchors(count: int, shape: Shape, seed: int = 0, style: str = "mixed") -> np.ndarray:
    """`count` uint8 images in one of STYLES, or float32 table rows. Fewer are a prefix of more."""
    random = np.random.default_rng(seed)
    if len(shape) == 1:
        anchors = _rows(random, count, *shape)
    else:
        anchors = np.empty((count, *shape), np.uint8)
        for anchor, kind in zip(anchors, cycle(STYLES[style])):
            anchor[:] = (kind(random, *grid_shape(shape)).clip(0, 1) * 255).round().reshape(shape)
    anchors.flags.writeable = False  # every caller gets this same array
    return anchors


def tinted(images: np.ndarray, tint: np.ndarray) -> np.ndarray:
    """uint8 colour images, as if seen through a filter of that colour."""
    grey = images.mean(axis=-1, keepdims=True)
    return (grey * tint + _HUE_KEPT * (images - grey)).clip(0, 255).round().astype(np.uint8)


def _rows(random: Generator, count: int, columns: int) -> np.ndarray:
    """Spread around a random level, and clipped: scaled columns often sit at their limits."""
    levels, spreads, deviations = random.spawn(3)
    level, spread = levels.uniform(0.2, 0.8, (count, 1)), spreads.uniform(0.1, 0.5, (count, 1))
    rows = level + spread * deviations.standard_normal((count, columns))
    return rows.clip(0, 1).astype(np.float32)


def _chalk(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Bright strokes on black, along cubic Bezier curves."""
    count = max(1, round(height * width / _PIXELS_PER_STROKE * random.uniform(0.6, 1.4)))
    frame = np.array([height, width])
    room = (1 - 2 * _MARGIN) * frame
    span = np.minimum(room, _STROKE_SPAN)
    places = np.sin(random.uniform(0, np.pi / 2, (count, 1, 2))) ** 2  # pushed towards the edges
    corners = _MARGIN * frame + places * (room - span)
    controls = corners + random.uniform(0, 1, (count, 4, 2)) * span
    t = np.linspace(0, 1, 4 * _STROKE_SPAN)[:, None]
    bernstein = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    rows, columns = (bernstein @ controls).astype(int).reshape(-1, 2).T
    trace = np.zeros((height, width, 1))
    trace[rows, columns] = 1
    pen = random.uniform(0.8, 1.3)
    # Scaled so that a lone straight stroke peaks at 1 for any pen.
    blurred = _filtered(trace, _gaussian(height, width, pen)) * pen * np.sqrt(2 * np.pi)
    return np.repeat((blurred - random.uniform(0.25, 0.55)) * 2.2, channels, axis=2)


def _ink(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Dark strokes on white."""
    return 1 - _chalk(random, height, width, channels)


def _leaves(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Overlapping patches of colour with fine grain: the dead-leaves model of photographs."""
    image = np.zeros((height, width, 1)) + _colour(random, channels)
    for _ in range(random.integers(3, 8)):
        shape = _noise(random, _gaussian(height, width, random.uniform(1.5, 5)), height, width, 1)
        cover = ((shape - random.uniform(0.3, 1.3)) * random.uniform(1.5, 4)).clip(0, 1)
        image += cover * (_colour(random, channels) - image)
    grain = _noise(random, _power_law(height, width, 1), height, width, 1)
    return image + random.uniform(0, 0.08) * grain


def _clouds(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Smooth shading, from faint to strong."""
    gain = _power_law(height, width, random.uniform(1.2, 2.2))
    noise = _noise(random, gain, height, width, 1 + channels)
    shading = noise[..., :1] + random.uniform(0.1, 0.8) * noise[..., 1:]
    return 0.8 * _colour(random, channels) + random.uniform(0.05, 0.3) * shading


def _bands(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Shading that runs along rows and columns, as in horizons, buildings and spectrograms."""
    gain = _power_law(height, width, random.uniform(1.2, 1.8))
    noise = _noise(random, gain, height, width, 3)
    rows, columns = noise[:, :1, :1], noise[:1, :, 1:2]
    shading = random.uniform(0.05, 0.2) * rows + random.uniform(0.05, 0.2) * columns
    return 0.6 * _colour(random, channels) + shading + random.uniform(0.01, 0.06) * noise[..., 2:]


def _objects(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Shaded shapes on black, as in scans and product photographs."""
    shape = _noise(random, _gaussian(height, width, random.uniform(3, 6)), height, width, 1)
    cover = ((shape + random.uniform(0, 1)) * random.uniform(2, 6)).clip(0, 1)
    return cover * _clouds(random, height, width, channels)


# The kinds of image take turns.
STYLES = {
    "scenes": (_leaves, _bands, _clouds, _leaves, _objects),
    "chalk": (_chalk,),
    "ink": (_ink,),
    "mixed": (_chalk, _leaves, _ink, _clouds, _objects),
}


def _colour(random: Generator, channels: int) -> np.ndarray:
    return random.uniform(0, 1) + random.uniform(0, 0.25) * random.standard_normal(channels)


@lru_cache(maxsize=4)
def _frequencies(height: int, width: int) -> np.ndarray:
    return np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))[..., None]


def _gaussian(height: int, width: int, sigma: float) -> np.ndarray:
    return np.exp(-2 * (np.pi * sigma * _frequencies(height, width)) ** 2)


def _power_law(height: int, width: int, slope: float) -> np.ndarray:
    return (_frequencies(height, width) + 0.5 / max(height, width)) ** -slope


def _filtered(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    spectrum = np.fft.rfft2(image, axes=(0, 1)) * gain
    return np.fft.irfft2(spectrum, image.shape[:2], axes=(0, 1))


def _noise(random: Generator, gain: np.ndarray, *shape: int) -> np.ndarray:
    """Gaussian noise of the given spectrum, with mean 0 and variance 1."""
    noise = _filtered(random.standard_normal(shape), gain)
    noise -= noise.mean(axis=(0, 1))
    return noise / (noise.std() + 1e-12)
