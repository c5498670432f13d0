"""A .npz file with the arrays `images` and `labels`."""

import zipfile
import zlib
from collections import Counter
from typing import IO

import numpy as np
from PIL import Image

from isolect.data.dataset import Dataset
from isolect.data.images import to_pixels
from isolect.data.own.labels import NO_LABELS, Labels, Request, listed, number_labels
from isolect.data.own.limits import MOST_ARRAY_BYTES, check_limit
from isolect.data.own.media import Brightness, bit_depth, stack, working_shape
from isolect.errors import IsolectError

_CHANNELS = (1, 2, 3, 4)  # grey or RGB, each with or without alpha


def read_npz(file: IO[bytes], where: str, request: Request) -> Dataset:
    names = ["images", request.label or "labels"] if request.labelled else ["images"]
    images, *values = _load(file, where, names)
    images = _channels_last(images, where)
    labels = _labels(values[0], len(images), where) if values else Labels.absent(len(images), where)
    shape, notes = working_shape(Counter({images.shape[1:3]: len(images)}), request.size)
    factor = _factor(images, where, notes)

    def convert(image: np.ndarray) -> np.ndarray:
        scaled = image.astype(np.float32) * factor + (0.5 if images.dtype.kind == "f" else 0)
        levels = scaled.clip(0, 255).astype(np.uint8)
        return to_pixels(Image.fromarray(levels[..., 0] if image.shape[2] == 1 else levels), shape)

    bands = 3 if images.shape[3] >= 3 else 1
    return labels.attach(stack(map(convert, images), (len(images), *shape, bands), where), notes)


def _labels(values: np.ndarray, count: int, where: str) -> Labels:
    if values.shape not in ((count,), (count, 1)):
        raise IsolectError(
            f"{where} has {count:,} images but labels of shape {values.shape}. "
            "Save one label per image (take argmax of one-hot labels)."
        )
    return number_labels(values.ravel().tolist(), where, lambda k: f"Image {k} of {where}")


def _load(file: IO[bytes], where: str, names: list[str]) -> list[np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if absent := [name for name in names if name not in archive]:
                raise IsolectError(
                    f"{where} has no array {absent[0]!r}, only {listed(archive.files)}. "
                    f"Save it with np.savez(path, images=..., labels=...). {NO_LABELS}"
                )
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_limit(where, unpacked, MOST_ARRAY_BYTES, "bytes", "Save fewer or smaller images.")
            return [np.asarray(archive[name]) for name in names]
    except IsolectError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise IsolectError(
            f"Cannot read {where} ({error}). Nothing is unpickled here: save plain arrays again "
            "with np.savez, text labels as labels.astype(str)."
        ) from error


def _channels_last(images: np.ndarray, where: str) -> np.ndarray:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4 and images.shape[3] not in _CHANNELS and images.shape[1] in _CHANNELS:
        images = np.moveaxis(images, 1, 3)
    is_numeric = images.dtype.kind in "buif"
    if not (is_numeric and images.ndim == 4 and images.shape[3] in _CHANNELS and images.size):
        raise IsolectError(
            f"`images` in {where} is {images.dtype} of shape {images.shape}. Save numbers shaped "
            "(n, height, width) or (n, height, width, channels), and tables as CSV or Parquet."
        )
    return images


def _factor(images: np.ndarray, where: str, notes: list[str]) -> float:
    """What brings the pixels to 0..255. Whole numbers up to 1 are black and white."""
    low, high = images.min(), images.max()
    if images.dtype.kind != "f" or all((image == image.round()).all() for image in images):
        if low >= 0 and high <= 255:
            return 255.0 if high <= 1 else 1.0
        names = (f"Image {k} of {where}" for k in range(len(images)))
        return 256 / 2 ** bit_depth(list(map(Brightness.of, images, names, strict=True)), notes)
    if low >= -1e-3 and high <= 1 + 1e-3:
        return 255.0
    # Anything else with small or negative values has been standardised in a way we cannot undo.
    if low >= 0 and 16 < high <= 255:
        return 1.0
    worst = np.flatnonzero(~((images >= 0) & (images <= 1)).all(axis=(1, 2, 3)))[0]
    raise IsolectError(
        f"Pixels in {where} run from {low:g} to {high:g} (see image {worst}). "
        "Save them as uint8, or scaled to 0..1."
    )
