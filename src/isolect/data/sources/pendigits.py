"""Pen-based digits (Alpaydin and Alimoglu): eight pen positions, then the digit."""

import io
from pathlib import Path

import numpy as np

from isolect.data.dataset import Dataset
from isolect.data.files import by_basename, open_unpacked, verified
from isolect.errors import IsolectError


def read(path: Path, sha256: dict[str, str]) -> Dataset:
    parts = []
    with open_unpacked(path) as listing:
        files = by_basename(listing)
        for name in ("pendigits.tra", "pendigits.tes"):
            if name not in files:
                raise IsolectError(f"{path} has no {name}. Put that file there.")
            text = verified(files[name](), sha256[name], f"{name} in {path}")
            parts.append(np.loadtxt(io.BytesIO(text), np.int64, delimiter=","))
    rows = np.concatenate(parts)
    is_test = np.arange(len(rows)) >= len(parts[0])
    return Dataset.from_samples(rows[:, :-1].astype(np.float32), rows[:, -1], is_test=is_test)
