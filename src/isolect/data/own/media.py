"""Many images or recordings as one array, at the working size."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import prod
from statistics import median_low

import numpy as np
from PIL import ExifTags, Image
from tqdm import tqdm

from isolect.data.audio import read_spectrogram
from isolect.data.images import is_deep, open_image, read_pixels
from isolect.data.own.limits import MOST_VALUES, check_limit
from isolect.errors import IsolectError

AUDIO_RATE = 16_000
_DEPTHS = (8, 10, 12, 14, 16)
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations

Contents = Callable[[], Iterable[tuple[str, bytes]]]  # each call yields every (name, bytes) anew
Stacked = tuple[np.ndarray, list[str]]  # samples, notes


def read_images(contents: Contents, count: int, size: int, where: object) -> Stacked:
    """Look at the headers first, to choose one shape and to refuse too much data early."""
    shapes: Counter[tuple[int, int]] = Counter()
    bands, brightest = 1, 0
    for name, content in _progress(contents(), "Checking images", count):
        with open_image(content, name) as image:
            # PNG's own getexif would decode all the pixels.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _SIDEWAYS
            shapes[image.size if turned else image.size[::-1]] += 1
            if Image.getmodebase(image.mode) != "L":
                bands = 3
            if is_deep(image):
                brightest = max(brightest, deep_maximum(np.asarray(image), name))
    shape, notes = working_shape(shapes, size)
    depth = bit_depth(brightest, notes)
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


def deep_maximum(pixels: np.ndarray, where: object) -> int:
    if pixels.min() < 0 or float(pixels.max()) >= 2**16:
        raise IsolectError(f"{where} has pixels outside 0..65535. Scale them to 8 or 16 bits.")
    return int(pixels.max())


def bit_depth(brightest: int, notes: list[str]) -> int:
    """Cameras store 10 to 14 bits in 16, which would look black if taken for 16."""
    depth = next(depth for depth in _DEPTHS if brightest < 2**depth)
    if brightest and depth < 16:
        notes.append(f"16-bit pixels reach only {brightest}, so they were read as {depth}-bit.")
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
