"""MNIST (LeCun, Cortes and Burges) from its IDX files, gzipped or not."""

from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.files import read_pinned

SIDE = 28
IMAGE_HEADER, LABEL_HEADER = 16, 8


def read(path: Path, sha256: dict[str, str]) -> Dataset:
    """Read the splits whose files `sha256` names."""
    files = read_pinned(path, sha256)
    splits = [split for split in ("train", "t10k") if f"{split}-images-idx3-ubyte" in files]
    images = b"".join(files[f"{split}-images-idx3-ubyte"][IMAGE_HEADER:] for split in splits)
    labels = [files[f"{split}-labels-idx1-ubyte"][LABEL_HEADER:] for split in splits]
    digits = np.frombuffer(b"".join(labels), np.uint8)
    # With one split alone, nothing is held out as the test split.
    is_test = np.arange(len(digits)) >= len(labels[0])
    samples = np.frombuffer(images, np.uint8).reshape(-1, SIDE, SIDE, 1)
    return Dataset.from_samples(samples, digits, is_test=is_test)
