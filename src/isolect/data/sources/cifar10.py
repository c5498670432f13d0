"""CIFAR-10 (Krizhevsky) from its binary batches, in the official archive or unpacked."""

from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.files import read_pinned

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
TEST = "test_batch.bin"


def read(path: Path, sha256: dict[str, str]) -> Dataset:
    batches = read_pinned(path, sha256)
    test_size = len(batches[TEST]) // RECORD  # its name sorts last
    records = np.frombuffer(b"".join(map(batches.pop, sorted(sha256))), np.uint8).reshape(
        -1, RECORD
    )
    samples = np.ascontiguousarray(records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
    is_test = np.arange(len(records)) >= len(records) - test_size
    return Dataset.from_samples(samples, records[:, 0], names=CLASSES, is_test=is_test)
