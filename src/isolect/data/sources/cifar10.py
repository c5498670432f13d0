"""CIFAR-10 (Krizhevsky) from its binary batches, in the official archive or unpacked."""

import tarfile
import zlib
from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.files import verified
from isolect.errors import IsolectError

ARCHIVE = "cifar-10-binary.tar.gz"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
TEST = "test_batch.bin"


def read(path: Path, sha256: dict[str, str]) -> Dataset:
    names = sorted(sha256)  # the test batch comes last
    try:
        batches = _batches(path, names)
    except (OSError, EOFError, KeyError, tarfile.TarError, zlib.error) as error:
        raise IsolectError(
            f"Cannot read CIFAR-10 from {path} ({error}). Put a fresh {ARCHIVE} there, "
            "or the folder cifar-10-batches-bin that it holds."
        ) from error
    test_size = len(batches[-1]) // RECORD
    for name, batch in zip(names, batches, strict=True):
        verified(batch, sha256[name], f"{name} in {path}")
    records = np.frombuffer(b"".join(batches), np.uint8).reshape(-1, RECORD)
    del batches
    samples = np.ascontiguousarray(records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
    is_test = np.arange(len(records)) >= len(records) - test_size
    return Dataset.from_samples(samples, records[:, 0], names=CLASSES, is_test=is_test)


def _batches(path: Path, names: list[str]) -> list[bytes]:
    for folder in (path / "cifar-10-batches-bin", path):
        if (folder / TEST).is_file():
            return [(folder / name).read_bytes() for name in names]
    found = {}
    with tarfile.open(path / ARCHIVE if path.is_dir() else path) as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if name in names and (file := archive.extractfile(member)):
                found[name] = file.read()
    return [found[name] for name in names]
