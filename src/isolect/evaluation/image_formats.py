"""PNG, JPEG and WebP as rivals to learnt messages. Strangers need no handshake to read them."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from isolect.data.experiment import load_experiment
from isolect.evaluation.metrics import picture_losses
from isolect.tables import write_table

# PNG ignores the quality.
QUALITIES = {"PNG": (75,), "JPEG": (1, 5, 15, 40, 75, 85, 95), "WebP": (0, 5, 15, 40, 75, 85, 95)}
USUAL_QUALITY = 75  # Pillow's for JPEG
_LONGEST_SIDE = 16383  # of a WebP picture


def encode(image: np.ndarray, name: str, quality: int, optimize: bool = True) -> bytes:
    """uint8 (height, width, 1 or 3) as a file. `optimize` fits JPEG's code tables to the image."""
    file, pixels = io.BytesIO(), image[..., 0] if image.shape[2] == 1 else image
    Image.fromarray(pixels).save(file, name, quality=quality, optimize=optimize)
    return file.getvalue()


def decode(data: bytes, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
    """None if the file is too damaged to give a picture of that shape."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=[name])
            if image.size == (shape[1], shape[0]):
                return np.asarray(image.convert("L" if shape[2] == 1 else "RGB")).reshape(shape)
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        pass
    return None


def flipped(files: Sequence[bytes], rate: float, random: np.random.Generator) -> Iterator[bytes]:
    """Bytes that all the files share need not be sent, and so arrive intact, as a codebook does."""
    starts = np.stack([np.frombuffer(f, np.uint8, min(map(len, files))) for f in files])
    shared = (starts == starts[0]).all(axis=0).nonzero()[0]
    for file in files:
        flips = np.packbits(random.random(8 * len(file)) < rate)
        flips[shared] = 0
        yield (np.frombuffer(file, np.uint8) ^ flips).tobytes()


def as_files(
    images: np.ndarray, name: str, quality: int, flip_rate: float | None = None, seed: int = 0
) -> dict[str, Any]:
    """A file for each image. For one that no longer opens, the listener draws the mean image."""
    # Under flips, JPEG's standard code tables are the safer ones: all files share them.
    files = [encode(image, name, quality, optimize=flip_rate is None) for image in images]
    heard = flipped(files, flip_rate or 0, np.random.default_rng(seed))
    drawn, mean = [decode(file, name, images.shape[1:]) for file in heard], images.mean(axis=0)
    pictures = np.stack([mean if picture is None else picture for picture in drawn])
    bits = 8 * sum(map(len, files)) / len(files)
    return {"bits_per_sample": bits, **picture_losses(pictures / 255, images / 255)}


def as_sheet(images: np.ndarray, name: str, quality: int) -> dict[str, Any]:
    """All images in one file, which shares its header and statistics as coded messages do."""
    count, height, width, colours = images.shape
    rows = max(n for n in range(1, math.isqrt(count) + 1) if count % n == 0)
    grid = images.reshape(rows, -1, height, width, colours).swapaxes(1, 2)
    sheet = grid.reshape(rows * height, -1, colours)
    if max(sheet.shape) > _LONGEST_SIDE:
        return as_sheet(images[: math.isqrt(count - 1) ** 2], name, quality)
    drawn = decode(file := encode(sheet, name, quality), name, sheet.shape)
    assert drawn is not None
    pictures = drawn.reshape(grid.shape).swapaxes(1, 2).reshape(images.shape)
    return {"coded_bits": 8 * len(file) / count, **picture_losses(pictures / 255, images / 255)}


def measure_formats(
    output: Path,
    dataset: Path,
    partition: Path,
    seed: int,
    most_samples: int,
    flip_rates: Sequence[float] = (),
) -> None:
    """By quality or, given `flip_rates`, by those, on the samples that handshakes are tried on."""
    samples, split = load_experiment(dataset, partition)
    images = samples[np.random.default_rng(seed).permutation(split.validation)[:most_samples]]
    is_picture = images.dtype == np.uint8 and images.ndim == 4 and images.shape[3] in (1, 3)
    rows = []
    for name, qualities in QUALITIES.items() if is_picture else ():
        for rate in flip_rates:
            scores = as_files(images, name, USUAL_QUALITY, rate, seed)
            rows.append({"channel": name, "quality": USUAL_QUALITY, "flip_rate": rate, **scores})
        for quality in () if flip_rates else qualities:
            both = as_files(images, name, quality), as_sheet(images, name, quality)
            rows += [{"channel": name, "quality": quality, **scores} for scores in both]
    write_table(pd.DataFrame(rows), output)
