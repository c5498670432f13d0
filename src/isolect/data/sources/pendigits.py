"""Pen-based digits (Alpaydin and Alimoglu): eight pen positions, then the digit."""

import io
from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.files import read_pinned


def read(path: Path, sha256: dict[str, str]) -> Dataset:
    files = read_pinned(path, sha256)
    parts = [
        np.loadtxt(io.BytesIO(files[f"pendigits.{s}"]), int, delimiter=",") for s in ("tra", "tes")
    ]
    rows = np.concatenate(parts)
    is_test = np.arange(len(rows)) >= len(parts[0])
    return Dataset.from_samples(rows[:, :-1].astype(np.float32), rows[:, -1], is_test=is_test)
