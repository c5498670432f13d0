"""Many images or recordings as one array, at the working size."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import prod
from statistics import median_low
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from isolect.data.audio import read_spectrogram
from isolect.data.images import is_deep, is_deep_colour, open_image, read_pixels, upright_shape
from isolect.data.own.limits import MOST_VALUES, check_limit
from isolect.errors import IsolectError

AUDIO_RATE = 16_000
_DEPTHS = (8, 10, 12, 14, 16)

Contents = Callable[[], Iterable[tuple[str, bytes]]]  # each call yields every (name, bytes) anew
Stacked = tuple[np.ndarray, list[str]]  # samples, notes


class Brightness(NamedTuple):
    """An image of more than 8 bits."""

    usual: int  # its brightest value, but for a few saturated or hot pixels
    peak: int
    name: str

    @classmethod
    def of(cls, pixels: np.ndarray, name: str) -> Brightness:
        if pixels.min() < 0 or float(pixels.max()) >= 2**16:
            raise IsolectError(f"{name} has pixels outside 0..65535. Scale them to 8 or 16 bits.")
        spots = np.atleast_3d(pixels).max(axis=2).ravel()
        rank = max(0, len(spots) - 2 - int(np.count_nonzero(spots)) // 1000)
        return cls(int(np.partition(spots, rank)[rank]), int(spots.max()), name)


def read_images(contents: Contents, count: int, size: int, where: object) -> Stacked:
    """Look at the headers first, to choose one shape and to refuse too much data early."""
    shapes: Counter[tuple[int, int]] = Counter()
    bands, deep, deep_colour, animated = 1, [], [], []
    for name, content in _progress(contents(), "Checking images", count):
        with open_image(content, name) as image:
            shapes[upright_shape(image)] += 1
            if Image.getmodebase(image.mode) != "L":
                bands = 3
            if image.format != "MPO" and getattr(image, "is_animated", False):
                animated.append(name)
            if is_deep(image):
                deep.append(Brightness.of(np.asarray(image), name))
            elif is_deep_colour(image, content):
                deep_colour.append(Brightness.of(np.asarray(image.convert("RGB")), name))
    if deep_colour and 0 < max(found.usual for found in deep_colour) < 2 ** (12 - 8):
        raise IsolectError(
            f"{deep_colour[0].name} and the other 16-bit colour images use 12 bits or fewer, and "
            "would be read as nearly black. Scale them to 8 bits, or to the full 16."
        )
    shape, notes = working_shape(shapes, size)
    if animated:
        notes.append(
            f"Animations read by their first frame: {len(animated):,}, such as {animated[0]}."
        )
    depth = bit_depth(deep, notes) if deep else 16
    pixels = (read_pixels(content, name, shape, depth=depth) for name, content in contents())
    return stack(pixels, (count, *shape, bands), where), notes


def read_recordings(contents: Contents, count: int, size: int, where: object) -> Stacked:
    pixels = (read_spectrogram(content, name, AUDIO_RATE, size) for name, content in contents())
    note = f"Each recording became a {size} x {size} log-mel spectrogram of its whole length."
    return stack(pixels, (count, size, size, 1), where), [note]


def working_shape(shapes: Counter[tuple[int, int]], size: int) -> tuple[tuple[int, int], list[str]]:
    """The median height and width, scaled down until the longer side is at most `size`."""
    height, width = (median_low(shape[axis] for shape in shapes.elements()) for axis in (0, 1))
    scale = min(1, size / max(height, width))
    shape = max(1, round(height * scale)), max(1, round(width * scale))
    resized = shapes.total() - shapes[shape]
    note = f"Images resized to {shape[0]} x {shape[1]} (height x width): {resized:,}."
    return shape, [note] if resized else []


def bit_depth(images: Sequence[Brightness], notes: list[str]) -> int:
    """Cameras store 10 to 14 bits in 16, which would look black if taken for 16."""
    brightest = max(images)
    depth = next(depth for depth in _DEPTHS if brightest.usual < 2**depth)
    if depth < 16:
        notes.append(
            f"16-bit pixels reach only {brightest.usual}, so they were read as {depth}-bit."
        )
    if over := [image.name for image in images if image.peak >= 2**depth]:
        notes.append(
            f"Images whose few brighter pixels became white: {len(over):,}, such as {over[0]}."
        )
    if 16 * median_low(image.usual for image in images) < brightest.usual:
        notes.append(
            f"Most 16-bit images are nearly black beside {brightest.name}, which sets the "
            "scale. Remove it if it is of another depth."
        )
    return depth


def stack(pixels: Iterable[np.ndarray], shape: tuple[int, ...], where: object) -> np.ndarray:
    """Fill one array of `shape`. Colour images that are all grey keep a single channel."""
    cure = "Lower --size (`size` in Python or config.yaml), or use fewer samples."
    check_limit(where, prod(shape), MOST_VALUES, "pixel values at the working size", cure)
    samples = np.empty(shape, np.uint8)
    grey = shape[-1] == 3
    for sample, image in zip(samples, _progress(pixels, "Reading", len(samples)), strict=True):
        sample[:] = image[..., : shape[-1]]
        grey = grey and bool((image == image[..., :1]).all())
    return samples[..., :1].copy() if grey else samples


def _progress(items: Iterable, title: str, count: int) -> Iterable:
    return tqdm(items, title, count, unit="sample", delay=1)
