"""Fundus photographs in five grades of diabetic retinopathy, one folder per grade."""

from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from tqdm import tqdm

from isolect.data.dataset import Dataset
from isolect.data.files import open_unpacked
from isolect.data.images import SUFFIXES, read_pixels
from isolect.errors import IsolectError

SHAPE = (64, 64)
GRADES = {  # and how their folders' names start
    "healthy": ("healthy", "no_dr", "no dr"),
    "mild": ("mild",),
    "moderate": ("moderate",),
    "severe": ("severe",),
    "proliferative": ("prolifer",),
}
SAME_WITHIN = 2  # root mean square difference, in levels of 255
MOST_DEGREES = 20
MOST_BRIGHTENING = 0.1


def read(path: Path, per_class: int) -> Dataset:
    """The source images, and enough augmented copies to fill each grade up to `per_class`."""
    with open_unpacked(path) as files:
        # Keyed so that a zip lying beside its unpacked copy counts once.
        photos = {
            (_grade(name, path), name.rpartition("/")[2]): name
            for name in files
            if name.lower().endswith(SUFFIXES)
        }
        order = sorted(photos)
        labels = [grade for grade, _ in order]
        if absent := [name for grade, name in enumerate(GRADES) if grade not in labels]:
            raise IsolectError(
                f"{path} has no images of the grade {absent[0]}. Put a zip or folders there, one "
                "per grade: Healthy, Mild DR, Moderate DR, Severe DR and Proliferate DR."
            )
        names = tqdm([photos[key] for key in order], "Reading retinas", unit="image")
        samples = [read_pixels(files[n](), f"{n} in {path}", SHAPE, crop=True) for n in names]
    sources = Dataset.from_samples(np.stack(samples), labels, names=list(GRADES))
    return _with_copies(replace(sources, groups=_same_photographs(sources.samples)), per_class)


def _same_photographs(samples: np.ndarray) -> np.ndarray:
    """For each image, the first that shows the same photograph, byte for byte or saved anew."""
    # Averaging over blocks can only bring images closer, so it rules pairs out cheaply.
    blocks = samples.reshape(len(samples), 8, SHAPE[0] // 8, 8, SHAPE[1] // 8, 3)
    coarse = blocks.mean(axis=(2, 4)).reshape(len(samples), -1)
    norms = (coarse**2).sum(axis=1)
    groups = np.arange(len(samples))
    for k, sample in enumerate(samples):
        rough = (norms[:k] + norms[k] - 2 * coarse[:k] @ coarse[k]) / coarse.shape[1]
        for other in np.flatnonzero(rough < SAME_WITHIN**2):
            if np.mean((sample.astype(int) - samples[other]) ** 2) < SAME_WITHIN**2:
                first, second = sorted((groups[k], groups[other]))
                groups[groups == second] = first
    return groups


def _grade(name: str, path: Path) -> int:
    folder = Path(name).parent.name.lower()
    for grade, starts in enumerate(GRADES.values()):
        if folder.startswith(starts):
            return grade
    raise IsolectError(
        f"{name} in {path} is not in a grade's folder ({', '.join(GRADES)}). Move or remove it."
    )


def _with_copies(sources: Dataset, per_class: int) -> Dataset:
    """Draw every copy once, here, so that no training job has to.

    A copy depends on its source alone, and `augmented_partition` deals out sources before it
    takes any of their copies, so this equals augmenting each part after partitioning.
    """
    planned = []  # (source, copy number)
    for grade in range(len(sources.classes)):
        rows = np.flatnonzero(sources.labels == grade)
        distinct = rows[np.unique(sources.groups[rows], return_index=True)[1]]
        after_validation = len(distinct) - min(100, len(distinct) // 3)
        planned += [(r, k) for k in range(1, ceil(per_class / after_validation)) for r in distinct]
    copied, numbers = np.array(planned, np.int64).reshape(-1, 2).T
    count = len(sources.labels)
    grown = sources.select(np.concatenate([np.arange(count), copied]))
    grown.copy_number[count:] = numbers
    random = np.random.default_rng(0)
    for copy in tqdm(grown.samples[count:], "Augmenting", unit="image"):
        copy[:] = _augment(copy, random)
    return replace(grown, augment_to=per_class)


def _augment(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    image = Image.fromarray(pixels)
    for flip in (ImageOps.mirror, ImageOps.flip):
        if random.random() < 0.5:
            image = flip(image)
    image = image.rotate(random.uniform(-MOST_DEGREES, MOST_DEGREES), Image.Resampling.BICUBIC)
    factor = 1 + random.uniform(-MOST_BRIGHTENING, MOST_BRIGHTENING)
    return np.asarray(ImageEnhance.Brightness(image).enhance(factor))
