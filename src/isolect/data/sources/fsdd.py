"""The Free Spoken Digit Dataset (Jackson et al.), as log-mel spectrograms."""

import re
from pathlib import Path

import numpy as np
from tqdm import tqdm

from isolect.data.audio import read_spectrogram
from isolect.data.dataset import Dataset
from isolect.data.files import by_basename, open_unpacked, verified
from isolect.errors import IsolectError

RATE = 8000
TEST_TAKES = 5  # the official test split is each speaker's first takes of each digit
_NAME = re.compile(r"(?P<digit>\d)_[a-z]+_(?P<take>\d+)\.wav")


def read(path: Path, sha256: str) -> Dataset:
    """`sha256` is that of every recording's name and bytes, in order of name."""
    with open_unpacked(path) as listing:
        files = by_basename(listing)
        names = [match for name in sorted(files) if (match := _NAME.fullmatch(name))]
        recordings = {name.string: files[name.string]() for name in names}
    if not recordings:
        raise IsolectError(f"{path} has no files such as 0_george_0.wav. Put recordings.zip there.")
    verified(b"".join(name.encode() + wav for name, wav in recordings.items()), sha256, path)
    progress = tqdm(recordings.items(), "Reading recordings", unit="file")
    return Dataset.from_samples(
        np.stack([read_spectrogram(wav, name, RATE) for name, wav in progress]),
        [name["digit"] for name in names],
        is_test=np.array([int(name["take"]) < TEST_TAKES for name in names]),
    )
