"""Samples that any two agents can make from a public seed, without having seen any data."""

import math
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor

from isolect.agents.agent import Agent
from isolect.agents.samples import as_samples, grid_shape
from isolect.errors import IsolectError

USUAL_COUNT = 128
# A message of one vector teaches far less than a grid of them does, and costs far less.
USUAL_COUNT_OF_VECTORS = 2048
_MOST_VALUES = 1 << 28
_PIXELS_PER_STROKE = 260
PEN, TH, GAIN = (0.8, 1.3), (0.3, 0.6), 2.5
_STROKE_SPAN = 28  # pixels: textures keep their size, so a larger image holds more of them


def resolve_anchors(anchors: Any, listener: Agent, seed: int) -> Tensor:
    """The samples that `handshake`'s argument `anchors` stands for."""
    if anchors is None:
        anchors = USUAL_COUNT_OF_VECTORS if listener.latent_shape[:2] == (1, 1) else USUAL_COUNT
    if not isinstance(seed, Integral) or seed < 0:
        raise IsolectError(f"seed={seed!r}: use a whole number, 0 or more.")
    if np.ndim(anchors):
        return as_samples(anchors).detach().cpu()
    most = _MOST_VALUES // max(map(math.prod, (listener.sample_shape, listener.latent_shape)))
    if not isinstance(anchors, Integral) or not 2 <= int(anchors) <= most:
        raise IsolectError(
            f"anchors={anchors!r}: use a whole number from 2 to {most}, or an array of samples."
        )
    return as_samples(public_anchors(int(anchors), listener.sample_shape, seed))


@lru_cache(maxsize=4)
def public_anchors(count: int, sample_shape: tuple[int, ...], seed: int = 0) -> np.ndarray:
    """`count` uint8 images, or float32 table rows in 0..1. Fewer are a prefix of more.

    The kinds of image alternate, so that even a few hold something like the listener's world.
    """
    random = np.random.default_rng(seed)
    if len(sample_shape) == 1:
        anchors = np.stack([_row(random, *sample_shape) for _ in range(count)]).astype(np.float32)
    else:
        images = [_KINDS[i % len(_KINDS)](random, *grid_shape(sample_shape)) for i in range(count)]
        anchors = (
            (np.stack(images).clip(0, 1) * 255)
            .round()
            .astype(np.uint8)
            .reshape(count, *sample_shape)
        )
    anchors.flags.writeable = False  # every caller gets this same array
    return anchors


def _row(random: Generator, features: int) -> np.ndarray:
    """Spread around a random level, and clipped: scaled columns often sit at their limits."""
    level, spread = random.uniform(0.2, 0.8), random.uniform(0.1, 0.5)
    return (level + spread * random.standard_normal(features)).clip(0, 1)


def _strokes(random: Generator, height: int, width: int, channels: int) -> np.ndarray:
    """Bright pen strokes on black: cubic Bezier curves within the frame."""
    count = max(1, round(height * width / _PIXELS_PER_STROKE * random.uniform(0.6, 1.4)))
    span = np.minimum([height, width], _STROKE_SPAN)
    corners = random.uniform(0, 1, (count, 1, 2)) * ([height, width] - span)
    controls = corners + random.uniform(0, 1, (count, 4, 2)) * span
    t = np.linspace(0, 1, 4 * _STROKE_SPAN)[:, None]
    bernstein = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    rows, columns = (bernstein @ controls).astype(int).reshape(-1, 2).T
    trace = np.zeros((height, width, 1))
    trace[rows, columns] = 1
    pen = random.uniform(*PEN)
    ink = _filtered(trace, _gaussian(height, width, pen)) * pen * np.sqrt(2 * np.pi)  # about 0..1
    return np.repeat((ink - random.uniform(*TH)) * GAIN, channels, axis=2)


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
    shading = noise[..., :1] + random.uniform(0.1, 0.6) * noise[..., 1:]
    return 0.8 * _colour(random, channels) + random.uniform(0.05, 0.3) * shading


_KINDS = (_strokes, _leaves, _strokes, _clouds)


def _colour(random: Generator, channels: int) -> np.ndarray:
    return random.uniform(0, 1) + random.uniform(0, 0.2) * random.standard_normal(channels)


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
